"""What the router counts and traces, for the console, Prometheus and OpenTelemetry."""
