"""The one interface that every way of finding instances implements."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Protocol

from skillway.contract import Contract


@dataclass(frozen=True)
class Sighting:
    """What a source knows of an address. An instance cannot claim to be anything else."""

    names: frozenset[str] = frozenset("*")
    version: str = ""
    may_use: frozenset[str] = frozenset("*")
    passes_through: bool = False  # Then there is one name, and a version.
    host: str = ""  # What the address was resolved from.
    leaving: bool = False  # It will stop soon, but serves until then.

    def check(self, contract: Contract) -> None:
        is_named = not self.names.isdisjoint(("*", contract.name))
        if not is_named or self.version not in ("", contract.version):
            expected = f"{' or '.join(sorted(self.names))} {self.version}".strip()
            raise ValueError(
                f"it serves {contract.label}, but its labels or its token are for {expected}"
            )
        for name in contract.uses:
            if self.may_use.isdisjoint(("*", name)):
                raise ValueError(f"it uses '{name}', so its token needs the scope call:{name}")


# By address. One server may have several services to pass through to, so theirs end in `/NAME`.
Sightings = Mapping[str, Sighting]
ANYTHING = Sighting()


def pass_through(name: str, version: str, host: str = "") -> Sighting:
    return Sighting(frozenset([name]), version, passes_through=True, host=host)


def key_of(address: str, sighting: Sighting) -> str:
    return f"{address}/{min(sighting.names)}" if sighting.passes_through else address


class Source(Protocol):
    def watch(self) -> AsyncIterator[Sightings]:
        """Yield every `host:port` address, as soon as they are known and whenever they may differ.

        A source that cannot tell, because whatever it asks is down, keeps the addresses it had.
        """


class AddressBook:
    """A source that is told its addresses."""

    def __init__(self) -> None:
        self._sightings: dict[str, Sighting] = {}
        self._changed = asyncio.Event()

    def add(self, address: str, sighting: Sighting = ANYTHING) -> None:
        if self._sightings.get(address) != sighting:
            self._sightings[address] = sighting
            self._changed.set()

    def remove(self, address: str) -> None:
        self._sightings.pop(address, None)
        self._changed.set()

    async def watch(self) -> AsyncIterator[Sightings]:
        while True:
            self._changed.clear()
            yield dict(self._sightings)
            await self._changed.wait()
