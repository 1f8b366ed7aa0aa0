"""A cap on concurrency with a bounded queue."""

import asyncio
from collections import OrderedDict


class Gate:
    """Lets `limit` holders in at once, and the rest in turn."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._inside = 0
        self._waiting: OrderedDict[asyncio.Future[bool], None] = OrderedDict()

    @property
    def load(self) -> int:
        return self._inside + len(self._waiting)

    @property
    def queued(self) -> int:
        return len(self._waiting)

    async def enter(self, max_queue: int) -> bool:
        """Wait for a slot, and `leave` it later. False if the queue is full, or is cut short."""
        if self._inside < self.limit:
            self._inside += 1
            return True
        if len(self._waiting) >= max_queue:
            return False
        turn: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting[turn] = None
        try:
            return await turn
        except asyncio.CancelledError:
            if turn.cancelled():
                self._waiting.pop(turn, None)
            elif turn.result():
                self.leave()  # The slot was handed over just as the wait was cancelled.
            raise

    def turn_away(self, *, beyond: int) -> None:
        """Refuse the last to have come, for them to try elsewhere, until `beyond` are left."""
        while self._waiting and self.load > beyond:
            turn, _ = self._waiting.popitem()
            if not turn.done():
                turn.set_result(False)

    def leave(self) -> None:
        while self._waiting:
            turn, _ = self._waiting.popitem(last=False)
            if not turn.done():
                turn.set_result(True)
                return
        self._inside -= 1
