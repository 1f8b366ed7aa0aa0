"""Keeps a contact for each address that any source yields."""

import asyncio
from collections.abc import Sequence

from skillway import tasks
from skillway.wire.link import Handler
from skillway_router.config.live import LiveConfig
from skillway_router.discovery.source import Source
from skillway_router.events.bus import Bus
from skillway_router.fleet.catalog import Catalog
from skillway_router.fleet.contact import Contact


class Fleet:
    def __init__(
        self,
        sources: Sequence[Source],
        catalog: Catalog,
        live: LiveConfig,
        bus: Bus,
        nested: Handler,
    ) -> None:
        """`nested` serves the calls that agents send back up their links."""
        self.contacts: dict[str, Contact] = {}
        self._sources = sources
        self._catalog = catalog
        self._live = live
        self._bus = bus
        self._nested = nested
        self._found: dict[Source, frozenset[str]] = {}
        self._running: set[asyncio.Task[None]] = set()

    @property
    def settled(self) -> bool:
        """Whether every source has answered, and every address has been tried."""
        return len(self._found) == len(self._sources) and all(
            contact.settled for contact in self.contacts.values()
        )

    async def run(self) -> None:
        try:
            await tasks.first_of(self._forget_abandoned(), *map(self._follow, self._sources))
        finally:
            await tasks.stop(*self._running)

    async def _follow(self, source: Source) -> None:
        async for found in source.watch():
            if found != self._found.get(source):
                self._found[source] = found
                self._reconcile(frozenset().union(*self._found.values()))

    def _reconcile(self, wanted: frozenset[str]) -> None:
        for address in self.contacts.keys() - wanted:
            self.contacts.pop(address).dismiss()
        for address in wanted - self.contacts.keys():
            self.contacts[address] = Contact(
                address, self._catalog, self._live, self._bus, self._nested
            )
            task = asyncio.create_task(self.contacts[address].run())
            self._running.add(task)
            task.add_done_callback(self._running.discard)

    async def _forget_abandoned(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._catalog.forget_abandoned(self._live.config.discovery.forget_after)
