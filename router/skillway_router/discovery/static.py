"""Instances at the addresses that the configuration lists."""

import asyncio
from collections.abc import AsyncIterator

from skillway_router.config.live import POLL_INTERVAL, LiveConfig


class StaticAddresses:
    def __init__(self, live: LiveConfig) -> None:
        self._live = live

    async def watch(self) -> AsyncIterator[frozenset[str]]:
        while True:
            yield frozenset(self._live.config.discovery.addresses)
            await asyncio.sleep(POLL_INTERVAL)
