"""A plugin that stops the router counting while a file exists, for a baseline in one process."""

import asyncio
from pathlib import Path

from pydantic import BaseModel

from skillway.plugins import Hooks, Plugin
from skillway_router.routing.observer import Observer
from skillway_router.telemetry.counters import Counters

POLL_INTERVAL = 0.05


class Uncounted(Plugin):
    skillway = ">=0.1"

    class Settings(BaseModel):
        switch: Path

    async def start(self, hooks: Hooks) -> None:
        hooks.run(self._follow())

    async def _follow(self) -> None:
        counting = {name: getattr(Counters, name) for name in ("attempted", "ended")}
        was_off = False
        while True:
            if (is_off := self.settings.switch.exists()) != was_off:
                for name, method in counting.items():
                    setattr(Counters, name, getattr(Observer, name) if is_off else method)
            was_off = is_off
            await asyncio.sleep(POLL_INTERVAL)
