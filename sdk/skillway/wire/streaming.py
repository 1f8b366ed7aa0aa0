"""Serves a call that emits events as a plain gRPC server stream."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from skillway.errors import MeshError
from skillway.v1.call_pb2 import Event
from skillway.wire import failures
from skillway.wire.endpoints import RpcContext

Emit = Callable[[str, bytes], Awaitable[None]]
R = TypeVar("R")


async def events_then_response(
    context: RpcContext,
    message_type: Callable[..., R],
    run: Callable[[Emit], Awaitable[object]],
) -> AsyncIterator[R]:
    """Yield what `run` emits, at the reader's pace, and then its response or its error."""
    messages: asyncio.Queue[R | Exception | None] = asyncio.Queue(maxsize=1)

    async def emit(kind: str, data: bytes) -> None:
        await messages.put(message_type(event=Event(kind=kind, data_json=data.decode())))

    async def produce() -> None:
        try:
            await messages.put(message_type(response=await run(emit)))
        except Exception as error:
            await messages.put(error)
        else:
            await messages.put(None)

    producer = asyncio.create_task(produce())
    # gRPC drops a cancelled generator where it stands, so `finally` would run too late.
    context.add_done_callback(lambda _: producer.cancel())  # type: ignore[arg-type]
    while (message := await messages.get()) is not None:
        if isinstance(message, MeshError):
            failures.set_status(context, message)
            return
        if isinstance(message, Exception):
            raise message
        yield message
