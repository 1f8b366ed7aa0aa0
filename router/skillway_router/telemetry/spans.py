"""The router's spans: one for each call, and beneath it one for each attempt."""

from opentelemetry.trace import Span, SpanKind

from skillway import tracing
from skillway.context import trace_id_of
from skillway.errors import MeshError
from skillway.gateway.backend import Request
from skillway.tracing.tracer import Tracer, end
from skillway_router.routing.attempt import Attempt
from skillway_router.routing.call import Call, Run
from skillway_router.routing.observer import Observer
from skillway_router.telemetry.counters import Counters


class Spans(Observer):
    """Stands in front of the counters. The sampler is asked about a run's root before all else."""

    def __init__(self, tracer: Tracer, counters: Counters) -> None:
        self._tracer, self._counters = tracer, counters
        self._open: dict[Call | Attempt, Span] = {}  # Only those that are sampled.

    def opened(self, run: Run) -> None:
        if traceparent := tracing.current_headers().get("traceparent"):  # The interceptor's.
            run.traceparent, run.has_server_span = traceparent, True

    def refused(self, request: Request, run: Run, parent: Attempt | None, error: MeshError) -> None:
        self._counters.refused(request, run, parent, error)
        if span := self._begin(request, run, parent):
            end(span, error)

    def began(self, call: Call) -> None:
        if span := self._begin(call.request, call.run, call.parent):
            self._open[call] = span

    def attempting(self, attempt: Attempt) -> None:
        if not (above := self._open.get(attempt.call)):
            return
        version, parent = attempt.version, tracing.traceparent_of(above.get_span_context())
        self._open[attempt] = span = self._tracer.begin(
            f"attempt {version.name}", SpanKind.CLIENT, parent, attempt.call.run.tracestate
        )
        span.set_attribute("skillway.version", version.number)
        span.set_attribute("skillway.instance", attempt.instance.address)
        attempt.traceparent = tracing.traceparent_of(span.get_span_context())

    def attempted(self, attempt: Attempt, error: MeshError | None) -> None:
        self._counters.attempted(attempt, error)
        if span := self._open.pop(attempt, None):
            end(span, error)

    def ended(self, call: Call, seconds: float, error: MeshError | None) -> None:
        self._counters.ended(call, seconds, error)
        if span := self._open.pop(call, None):
            if usage := call.usage:  # Not as `gen_ai.usage`, or a backend would add them up twice.
                span.set_attributes({"skillway.tokens": usage.tokens, "skillway.cost": usage.cost})
            end(span, error)

    def _begin(self, request: Request, run: Run, parent: Attempt | None) -> Span | None:
        if parent and parent not in self._open:
            return None
        if not run.is_shadow:  # A replay has the trace of the run that it repeats.
            name = self._counters.label(request.target)
            kind = SpanKind.INTERNAL if run.has_server_span and not parent else SpanKind.SERVER
            above = _span_within(parent, request) if parent else run.traceparent
            span = self._tracer.begin(f"call {name}", kind, above, run.tracestate)
            if span.is_recording():
                span.set_attributes({"skillway.service": name, "skillway.run_id": run.id})
                return span
        run.traceparent = f"{run.traceparent[:-2]}00"  # Tells the services not to sample either.
        return None


def _span_within(parent: Attempt, request: Request) -> str:
    """The agent's span that made a request. The agent cannot move it to another trace."""
    claimed = request.traceparent
    is_ours = trace_id_of(claimed) == trace_id_of(parent.traceparent)
    return claimed if is_ours and tracing.TRACEPARENT.fullmatch(claimed) else parent.traceparent
