"""Where a process's spans go, by the standard `OTEL_*` variables."""

import os
from contextvars import ContextVar
from importlib.metadata import entry_points
from urllib.parse import unquote

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from skillway import secrets
from skillway.errors import SetupError

_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}

# The id for a new trace. A run's is known before its first span, and to a router that resumes it.
chosen_trace_id: ContextVar[int] = ContextVar("skillway_trace_id", default=0)


class _Ids(RandomIdGenerator):
    def generate_trace_id(self) -> int:
        return chosen_trace_id.get() or super().generate_trace_id()


def provider_for(service: str, version: str, exporters: list[str]) -> trace.TracerProvider:
    """The process's own, if its code has set one up, since a second would split each trace."""
    if not isinstance(existing := trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return existing
    # An exporter logs a header that it cannot parse.
    headers = f"{os.environ.get('OTEL_EXPORTER_OTLP_HEADERS', '')},{_otlp_setting('HEADERS')}"
    values = [each.split("=", 1)[-1].strip() for each in headers.split(",")]
    secrets.remember({"secret": [*values, *map(unquote, values)]})
    name = os.environ.get("OTEL_SERVICE_NAME") or service
    resource = Resource.create({"service.name": name, "service.version": version})
    provider = TracerProvider(resource=resource, id_generator=_Ids(), shutdown_on_exit=False)
    for exporter in [*map(_exporter, exporters)]:
        provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    return provider


def _otlp_setting(name: str) -> str:
    general = os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or general


def _exporter(name: str) -> SpanExporter:
    if name == "otlp" and not (name := _OTLP.get(_otlp_setting("PROTOCOL") or "http/protobuf", "")):
        raise SetupError(f"Set OTEL_EXPORTER_OTLP_PROTOCOL to {' or '.join(_OTLP)}.")
    for entry in entry_points(group="opentelemetry_traces_exporter", name=name):
        exporter: SpanExporter = entry.load()()
        return exporter
    raise SetupError(f"The exporter '{name}' is not installed. Check OTEL_TRACES_EXPORTER.")
