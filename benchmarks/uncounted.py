"""A plugin that stops the router counting at a signal, for a baseline in the same process."""

import asyncio
import signal

from skillway.plugins import Hooks, Plugin
from skillway_router.routing.observer import Observer
from skillway_router.telemetry.counters import Counters
from skillway_router.telemetry.history import STEPS_KEPT, History

STOP, RESUME = signal.SIGUSR1, signal.SIGUSR2


class Uncounted(Plugin):
    skillway = ">=0.1"

    async def start(self, hooks: Hooks) -> None:
        def adopt(methods: dict[str, object]) -> None:
            for name, method in methods.items():
                setattr(Counters, name, method)

        for number, source in (STOP, Observer), (RESUME, Counters):
            methods = {name: getattr(source, name) for name in ("attempted", "ended")}
            asyncio.get_running_loop().add_signal_handler(number, adopt, methods)
        _fill_history()


def _fill_history() -> None:
    """A router that has been up for a while has more history to send than a new one."""
    sample = History.sample

    def sample_and_fill(self: History) -> None:
        sample(self)
        self.steps.extend([self.steps[-1]] * (STEPS_KEPT - len(self.steps)))

    History.sample = sample_and_fill  # type: ignore[method-assign]
