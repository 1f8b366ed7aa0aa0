"""The one interface that every way of finding instances implements."""

import asyncio
from collections.abc import AsyncIterator
from typing import Protocol


class Source(Protocol):
    def watch(self) -> AsyncIterator[frozenset[str]]:
        """Yield the whole set of `host:port` addresses, at once and then whenever it may differ.

        A source that cannot tell, because whatever it asks is down, keeps the addresses it had.
        """


class AddressBook:
    """A source that is told its addresses."""

    def __init__(self) -> None:
        self._addresses: set[str] = set()
        self._changed = asyncio.Event()

    def add(self, address: str) -> None:
        if address not in self._addresses:
            self._addresses.add(address)
            self._changed.set()

    def remove(self, address: str) -> None:
        self._addresses.discard(address)
        self._changed.set()

    async def watch(self) -> AsyncIterator[frozenset[str]]:
        while True:
            self._changed.clear()
            yield frozenset(self._addresses)
            await self._changed.wait()
