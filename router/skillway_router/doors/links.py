"""The link door, for Python clients' calls and for agents' nested ones."""

from typing import Any

from skillway.wire.incoming import Incoming
from skillway_router.routing.call import Answer, Request
from skillway_router.routing.dispatcher import Dispatcher


class LinkDoor:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    async def serve_client(self, call: Incoming) -> dict[str, Any]:
        return _result_fields(await self._dispatcher.serve_root(_request(call)))

    async def serve_agent(self, call: Incoming) -> dict[str, Any]:
        return _result_fields(await self._dispatcher.serve_nested(_request(call), call.parent))


def _request(call: Incoming) -> Request:
    frame = call.frame
    request = Request(
        frame.target,
        call.payload or b"{}",
        frame.version,
        frame.sticky_key,
        call.timeout,
        call.emit if frame.wants_events else None,
    )
    if frame.HasField("context"):
        request.idempotency_key = frame.context.idempotency_key
        request.traceparent, request.tracestate = (
            frame.context.traceparent,
            frame.context.tracestate,
        )
    return request


def _result_fields(answer: Answer) -> dict[str, Any]:
    return {
        "json": answer.output,
        "served_by": answer.version.name,
        "version": answer.version.number,
        "run_id": answer.run_id,
        "instance": answer.instance,
        "elapsed_seconds": answer.elapsed,
        "attempts": answer.attempts,
    }
