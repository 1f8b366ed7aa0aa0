"""Carries a durable run's events to its caller, for as long as that stays."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from skillway import tasks
from skillway.wire.streaming import Emit

PATIENCE = 2.0


class Relay:
    def __init__(self, onward: Emit | None) -> None:
        self._onward = onward
        self._sending: set[asyncio.Task[None]] = set()

    @property
    def is_open(self) -> bool:
        return self._onward is not None

    async def emit(self, kind: str, data: bytes) -> None:
        """At the caller's pace, in a task of its own, which the caller's leaving ends."""
        if self._onward:
            self._sending.add(sending := asyncio.create_task(_send(self._onward, kind, data)))
            sending.add_done_callback(self._sending.discard)
            if not (await asyncio.wait([sending], timeout=PATIENCE))[0]:
                self._onward = None  # The run must not spend its time on a reader.

    @contextlib.asynccontextmanager
    async def forwarding(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            self._onward = None
            if self._sending:
                await tasks.stop(*self._sending)


async def _send(onward: Emit, kind: str, data: bytes) -> None:
    with contextlib.suppress(Exception):  # Whatever is wrong with the caller, the run goes on.
        await onward(kind, data)
