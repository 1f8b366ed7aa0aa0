"""Instances that announce themselves, and are forgotten when they stop doing so."""

import asyncio

from skillway.errors import Forbidden, LimitExceeded
from skillway_router.discovery.source import AddressBook, Sighting

MAX_LEASES = 10_000


class Leases(AddressBook):
    def __init__(self) -> None:
        super().__init__()
        self._leases: dict[str, tuple[str, asyncio.TimerHandle]] = {}

    def renew(self, address: str, sighting: Sighting, holder: str, seconds: float) -> None:
        self._release(address, holder)
        if len(self._leases) >= MAX_LEASES:
            raise LimitExceeded(f"The router holds its limit of {MAX_LEASES:,} leases.")
        expiry = asyncio.get_running_loop().call_later(seconds, self.end, address, holder)
        self._leases[address] = holder, expiry
        self.add(address, sighting)

    def end(self, address: str, holder: str) -> None:
        self._release(address, holder)
        self.remove(address)

    def _release(self, address: str, holder: str) -> None:
        if lease := self._leases.get(address):
            if lease[0] != holder:
                raise Forbidden(f"Another user holds the lease on {address}, until it runs out.")
            self._leases.pop(address)[1].cancel()
