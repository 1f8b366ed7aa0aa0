"""Deadlines for many calls at once.

`asyncio.timeout` gives each call a timer of the loop's, which costs a tenth of a whole call.
Here, deadlines that fall within the same few milliseconds share one.
"""

import asyncio
import math
import time
from types import TracebackType

TICK = 0.004


class Alarms:
    """The alarms of one event loop."""

    def __init__(self) -> None:
        self._ticks: dict[int, tuple[set[Alarm], asyncio.TimerHandle]] = {}

    def _add(self, alarm: "Alarm", tick: int) -> None:
        if entry := self._ticks.get(tick):
            entry[0].add(alarm)
        else:
            delay = max(0, tick * TICK - time.monotonic())
            self._ticks[tick] = (
                {alarm},
                asyncio.get_running_loop().call_later(delay, self._ring, tick),
            )

    def _remove(self, alarm: "Alarm", tick: int) -> None:
        if entry := self._ticks.get(tick):
            entry[0].discard(alarm)
            if not entry[0]:
                self._ticks.pop(tick)[1].cancel()

    def _ring(self, tick: int) -> None:
        for alarm in self._ticks.pop(tick)[0]:
            alarm.ring()


class Alarm:
    """`with Alarm(alarms, deadline):` raises `TimeoutError` if the block outlasts the deadline."""

    __slots__ = ("_alarms", "_task", "_tick", "rang")

    def __init__(self, alarms: Alarms, deadline: float) -> None:
        self._alarms = alarms
        self._tick = math.ceil(deadline / TICK)
        self._task: asyncio.Task[object] | None = None
        self.rang = False

    def ring(self) -> None:
        """End the block now."""
        if self._task and not self.rang:
            self.rang = True
            self._task.cancel()

    def __enter__(self) -> None:
        self._task = asyncio.current_task()
        self._alarms._add(self, self._tick)

    def __exit__(
        self, kind: type[BaseException] | None, _: object, __: TracebackType | None
    ) -> None:
        self._alarms._remove(self, self._tick)
        task, self._task = self._task, None
        # If the task was cancelled from outside as well, that cancellation stands.
        if self.rang and task and task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise TimeoutError
