"""How a Kubernetes Service says what its pods are. Its EndpointSlices inherit its labels."""

SERVICE_LABEL = "skillway/service"
VERSION_LABEL = "skillway/version"
PORT_NAME = "grpc"
