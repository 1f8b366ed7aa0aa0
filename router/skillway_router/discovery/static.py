"""Instances at the addresses that the configuration lists."""

import asyncio
from collections.abc import AsyncIterator

from skillway_router.config.live import POLL_INTERVAL, LiveConfig
from skillway_router.discovery.source import ANYTHING, Sightings


class StaticAddresses:
    def __init__(self, live: LiveConfig) -> None:
        self._live = live

    async def watch(self) -> AsyncIterator[Sightings]:
        while True:
            yield dict.fromkeys(self._live.config.discovery.addresses, ANYTHING)
            await asyncio.sleep(POLL_INTERVAL)
