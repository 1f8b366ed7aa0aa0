"""Lets plain gRPC calls travel together when they are queueing at the door.

gRPC hands over a connection's calls one at a time, so each would cross the link to its service in
a message of its own, which doubles its cost. While calls arrive back to back, the router is behind
anyway, and holding each for up to 2 ms shortens the queue by more. Otherwise none is held.
"""

import asyncio
import time

_BACK_TO_BACK = 0.001
_RUSH = 12  # Arrivals in a row. A few callers in step never make that many.
_HOLD = 0.002


class Convoy:
    def __init__(self) -> None:
        self._last_arrival = 0.0
        self._streak = 0
        self._departure: asyncio.Event | None = None

    async def join(self, *, others_running: bool) -> None:
        now = time.monotonic()
        crowded = others_running or self._departure is not None
        self._streak = self._streak + 1 if now - self._last_arrival < _BACK_TO_BACK else 0
        self._last_arrival = now
        if crowded and self._streak >= _RUSH:
            if self._departure is None:
                self._departure = asyncio.Event()
                asyncio.get_running_loop().call_later(_HOLD, self._depart, self._departure)
            await self._departure.wait()

    def _depart(self, departure: asyncio.Event) -> None:
        self._departure = None
        departure.set()
