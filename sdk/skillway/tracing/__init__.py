"""OpenTelemetry, which this module never loads unless the standard variables name an exporter."""

import contextlib
import logging
import os
import re
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from skillway.errors import SetupError
from skillway.extras import needs_extra

if TYPE_CHECKING:
    from skillway.tracing.tracer import Tracer

TRACEPARENT = re.compile(
    r"(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}"
)

log = logging.getLogger(__name__)

_tracer: "Tracer | None" = None


def exporters_in(environ: Mapping[str, str]) -> list[str]:
    """Unlike the standard, none by default: nobody who sets nothing expects a dial."""
    if environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return []
    has_endpoint = any(environ.get(f"OTEL_EXPORTER_OTLP_{it}ENDPOINT") for it in ("", "TRACES_"))
    names = environ.get("OTEL_TRACES_EXPORTER") or ("otlp" if has_endpoint else "none")
    return [name for name in map(str.strip, names.lower().split(",")) if name != "none"]


def start(service: str, version: str) -> "Tracer | None":
    """For a whole process. A mistake is only logged, since serving matters more than tracing."""
    global _tracer
    if exporters := exporters_in(os.environ):
        try:
            with needs_extra("otel", "OpenTelemetry"):
                from skillway.tracing.export import provider_for
                from skillway.tracing.tracer import Tracer
            _tracer = Tracer(provider_for(service, version, exporters))
        except (SetupError, ValueError, OSError) as error:
            log.warning("tracing is off: %s", error)
    return _tracer


def client_span(name: str, attributes: Mapping[str, Any]) -> contextlib.AbstractContextManager[Any]:
    """Around a request to the world outside. It gives the span, or None if there is none."""
    return _tracer.client_span(name, attributes) if _tracer else contextlib.nullcontext()


def current_headers() -> dict[str, str]:
    """The W3C headers of the current span, whoever began it. Empty if there is none."""
    trace = sys.modules.get("opentelemetry.trace")
    # The name is missing while another thread is still importing the module.
    if not (current_span := getattr(trace, "get_current_span", None)):
        return {}
    if not (span := current_span().get_span_context()).is_valid:
        return {}
    headers = {"traceparent": traceparent_of(span)}
    return headers | {"tracestate": span.trace_state.to_header()} if span.trace_state else headers


def traceparent_of(span_context: Any) -> str:
    it = span_context
    return f"00-{it.trace_id:032x}-{it.span_id:016x}-{it.trace_flags:02x}"


def invented_traceparent(run_id: str) -> str:
    """For a run whose caller sent none. It names no real span, so it is not marked as sampled."""
    return f"00-{run_id}-{run_id[:16]}-00"


def is_invented(traceparent: str) -> bool:
    return traceparent == invented_traceparent(traceparent[3:35])
