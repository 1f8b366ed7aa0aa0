"""The calling methods for plain threads, which hand the work to an event loop."""

import asyncio
import contextlib
from collections.abc import Coroutine, Iterator
from typing import Any, TypeVar, Unpack

from skillway.calls import Caller, CallOptions, Event, Reply, Stream

T = TypeVar("T")


class BlockingStream:
    """A call's events, as they come. After the last, `reply` holds its outcome."""

    def __init__(self, stream: Stream, caller: "BlockingCaller") -> None:
        self._stream = stream
        self._caller = caller

    def __iter__(self) -> Iterator[Event]:
        async def next_event() -> Event | None:
            return await anext(self._stream, None)

        while event := self._caller._wait(next_event()):
            yield event

    @property
    def reply(self) -> Reply:
        return self._stream.reply


class BlockingCaller:
    """`Caller`'s methods, safe to use from any number of threads."""

    def __init__(self, caller: Caller, loop: asyncio.AbstractEventLoop) -> None:
        self._caller = caller
        self._loop = loop

    def call(self, name: str, input: Any = None, **options: Unpack[CallOptions]) -> dict[str, Any]:
        """Call a service with a dict, model or dataclass, and return its output."""
        return self._wait(self._caller.call(name, input, **options))

    def invoke(self, name: str, input: Any = None, **options: Unpack[CallOptions]) -> Reply:
        """Like `call`, but also say who served it and how long it took."""
        return self._wait(self._caller.invoke(name, input, **options))

    @contextlib.contextmanager
    def stream(
        self, name: str, input: Any = None, **options: Unpack[CallOptions]
    ) -> Iterator[BlockingStream]:
        """Call a service and read its events. Leaving the block early cancels the call."""
        call = self._caller.stream(name, input, **options)
        stream = self._wait(call.__aenter__())
        try:
            yield BlockingStream(stream, self)
        finally:
            self._wait(call.__aexit__(None, None, None))

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # Ctrl-C stops the call too.
