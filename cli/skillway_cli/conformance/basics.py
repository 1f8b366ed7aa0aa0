"""The checks that run none of a service's work: health, `Describe` and the size of a message."""

from typing import Any

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from skillway.v1.service_pb2 import DescribeRequest, DescribeResponse, ServiceRequest
from skillway.v1.service_pb2_grpc import ServiceStub
from skillway.wire import endpoints
from skillway_cli.conformance.subject import Subject, status_of


async def _check_health(subject: Subject, channel: grpc.aio.Channel) -> Any:
    health: Any = HealthStub(channel)
    return await health.Check(HealthCheckRequest(), timeout=subject.timeout)


async def connection_fault(subject: Subject, channel: grpc.aio.Channel) -> str | None:
    try:
        await _check_health(subject, channel)
    except grpc.aio.AioRpcError as error:
        if channel.get_state() is grpc.ChannelConnectivity.READY:
            return None
        advice = (
            "It was dialed with `tls.router`, so it must serve TLS as service.skillway, and trust "
            "that certificate"
            if subject.router_certificate
            else "If it serves TLS, set `tls.router` in the configuration"
        )
        return (
            f"No gRPC server answers: {status_of(error)}. Start the service, or check the address. "
            f"{advice}."
        )
    return None


async def health_fault(subject: Subject, channel: grpc.aio.Channel) -> str | None:
    try:
        answer = await _check_health(subject, channel)
    except grpc.aio.AioRpcError as error:
        if error.code() is grpc.StatusCode.UNIMPLEMENTED:
            return "It does not serve grpc.health.v1.Health. Add your gRPC library's own."
        return (
            f"Its health check fails with {status_of(error)}. "
            'Report SERVING for the empty service name, "".'
        )
    if answer.status != HealthCheckResponse.SERVING:
        return "It is not SERVING, so a router sends it no calls. Report that once it is ready."
    return None


async def describe(subject: Subject, channel: grpc.aio.Channel) -> DescribeResponse:
    return await ServiceStub(channel).Describe(DescribeRequest(), timeout=subject.timeout)


def describe_fault(error: grpc.aio.AioRpcError) -> str:
    if error.code() is grpc.StatusCode.UNIMPLEMENTED:
        return "It does not serve skillway.v1.Service/Describe. Implement it, from service.proto."
    return f"Describe fails with {status_of(error)}. It must always return the contract."


async def constancy_fault(subject: Subject, first: DescribeResponse) -> str | None:
    """On a new connection, as a second router would ask."""
    async with subject.dial_as_router() as channel:
        try:
            second = await describe(subject, channel)
        except grpc.aio.AioRpcError as error:
            return (
                f"After the other checks, Describe fails with {status_of(error)}. "
                "No call may bring a service down: see its log."
            )
    changed = [
        each.name
        for each in first.contract.DESCRIPTOR.fields
        if getattr(first.contract, each.name) != getattr(second.contract, each.name)
    ]
    if changed:
        return (
            f"Two calls of Describe differ in {', '.join(changed)}, and a router refuses an "
            "instance whose contract differs from its version's. Build the contract once, "
            "with nothing in it that varies."
        )
    return None


async def size_fault(subject: Subject, channel: grpc.aio.Channel) -> str | None:
    """The limit is a whole server's, so a field that `Describe` ignores finds it harmlessly."""
    size = subject.limits.max_payload
    padded = ServiceRequest(input_json=" " * size).SerializeToString()
    send: Any = channel.unary_unary("/skillway.v1.Service/Describe")
    try:
        await send(padded, timeout=subject.timeout)
    except grpc.aio.AioRpcError as error:
        return (
            f"A router may send {size:,} bytes (limits.max_payload), and a message of that size "
            f"fails with {status_of(error)}. Raise the server's receive limit, usually 4 MB, to "
            f"{endpoints.transport_limit(size):,} bytes."
        )
    return None
