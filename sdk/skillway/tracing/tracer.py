"""Makes spans. One says why a call failed, but never in words, which could quote its input."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import grpc
from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind

from skillway.contract import Contract
from skillway.errors import Cancelled, MeshError
from skillway.tracing import is_invented
from skillway.tracing.export import chosen_trace_id
from skillway.tracing.interceptor import UnaryCalls
from skillway.v1.call_pb2 import CallContext

_LAST_EXPORT_TIMEOUT = 1.0


class Tracer:
    def __init__(self, provider: trace.TracerProvider) -> None:
        self.interceptors: list[grpc.aio.ServerInterceptor] = [UnaryCalls(provider)]
        self._provider = provider
        self._tracer = provider.get_tracer("skillway")

    def begin(self, name: str, kind: SpanKind, traceparent: str, tracestate: str) -> Span:
        """A child of the span that the headers name, or else the root of their trace."""
        if not is_invented(traceparent):
            parent = trace.set_span_in_context(_remote_span(traceparent, tracestate))
            return self._tracer.start_span(name, parent, kind)
        token = chosen_trace_id.set(int(traceparent[3:35], 16))
        try:
            return self._tracer.start_span(name, context.Context(), kind)
        finally:
            chosen_trace_id.reset(token)

    def serving(
        self, contract: Contract, origin: CallContext
    ) -> contextlib.AbstractContextManager[Span]:
        """Around a service's own code, whose spans then belong to the call or go unsampled too."""
        span, kind = trace.get_current_span(), SpanKind.INTERNAL
        if not span.get_span_context().is_valid:  # No interceptor has seen this call.
            span, kind = _remote_span(origin.traceparent, origin.tracestate), SpanKind.SERVER
        if span.get_span_context().trace_flags.sampled:
            operation, attributes = _role(contract, origin)
            attributes["skillway.run_id"] = origin.run_id
            parent = trace.set_span_in_context(span)
            span = self._tracer.start_span(f"{operation} {contract.name}", parent, kind, attributes)
        return _within(span)

    def client_span(
        self, name: str, attributes: Mapping[str, Any]
    ) -> contextlib.AbstractContextManager[Span | None]:
        if not trace.get_current_span().is_recording():
            return contextlib.nullcontext()
        return _within(self._tracer.start_span(name, None, SpanKind.CLIENT, attributes))

    async def stop(self) -> None:
        """Send the last spans, unless the collector is slow: then they are lost."""
        if shutdown := getattr(self._provider, "shutdown", None):
            thread = threading.Thread(target=shutdown, daemon=True)
            thread.start()
            await asyncio.to_thread(thread.join, _LAST_EXPORT_TIMEOUT)


def end(span: Span, error: BaseException | None) -> None:
    if error and span.is_recording():
        if isinstance(error, asyncio.CancelledError):
            reason = Cancelled.reason
        else:
            reason = error.reason if isinstance(error, MeshError) else type(error).__name__
        span.set_attribute("error.type", reason)
        span.set_status(trace.StatusCode.ERROR, reason)
    span.end()


@contextlib.contextmanager
def _within(span: Span) -> Iterator[Span]:
    token = context.attach(trace.set_span_in_context(span))
    try:
        yield span
    except BaseException as error:
        end(span, error)
        raise
    else:
        end(span, None)
    finally:
        context.detach(token)


def _remote_span(traceparent: str, tracestate: str) -> Span:
    """By hand, as the stock propagator takes several times as long, on unsampled calls too."""
    try:
        _, trace_id, span_id, flags = (int(part, 16) for part in traceparent.split("-"))
    except ValueError:
        return trace.INVALID_SPAN
    state = trace.TraceState.from_header([tracestate]) if tracestate else None
    return trace.NonRecordingSpan(
        trace.SpanContext(trace_id, span_id, True, trace.TraceFlags(flags), state)
    )


def _role(contract: Contract, origin: CallContext) -> tuple[str, dict[str, str]]:
    """By the GenAI conventions. A model has a span of its own, around its request."""
    if contract.is_agent:
        operation, subject = "invoke_agent", "gen_ai.agent.name"
    elif origin.caller and "models" not in contract.tags:
        operation, subject = "execute_tool", "gen_ai.tool.name"
    else:
        return "serve", {}
    return operation, {"gen_ai.operation.name": operation, subject: contract.name}
