"""Instances that announce themselves, and are forgotten when they stop doing so."""

import asyncio

from skillway.errors import LimitExceeded
from skillway_router.discovery.source import AddressBook

MAX_LEASES = 10_000


class Leases(AddressBook):
    def __init__(self) -> None:
        super().__init__()
        self._expiries: dict[str, asyncio.TimerHandle] = {}

    def renew(self, address: str, seconds: float) -> None:
        if expiry := self._expiries.get(address):
            expiry.cancel()
        elif len(self._expiries) >= MAX_LEASES:
            raise LimitExceeded(f"The router holds its limit of {MAX_LEASES:,} leases.")
        self._expiries[address] = asyncio.get_running_loop().call_later(seconds, self.end, address)
        self.add(address)

    def end(self, address: str) -> None:
        if expiry := self._expiries.pop(address, None):
            expiry.cancel()
            self.remove(address)
