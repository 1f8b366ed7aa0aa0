"""Tells the router what a request is spending, since a cancelled call can report nothing more."""

import asyncio
from collections.abc import Callable

from skillway import Context
from skillway.usage import NO_USAGE, Usage

INTERVAL = 0.1


class Meter:
    """Reports while its block runs, and at the end. A quick block reports only at the end."""

    def __init__(self, ctx: Context, read: Callable[[], Usage]) -> None:
        self._ctx, self._read = ctx, read

    def void(self) -> None:
        """The provider never took the request on, so it costs nothing."""
        self._read = lambda: NO_USAGE

    def __enter__(self) -> "Meter":
        self._wind()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        self._ctx.report_usage(self._read())

    def _wind(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(INTERVAL, self._tick)

    def _tick(self) -> None:
        # Even an unchanged figure: the router stops a call when it reports, and other calls of
        # the run may have used up the budget meanwhile.
        self._ctx.report_usage(self._read(), running=True)
        self._wind()
