"""Keeps one process running."""

import asyncio
import time

import structlog

from skillway.processes import Nursery
from skillway_cli import output
from skillway_cli.supervisor.planner import Launch
from skillway_cli.supervisor.process import spawned
from skillway_router.app import Router
from skillway_router.discovery.source import AddressBook

FIRST_DELAY, LONGEST_DELAY = 0.25, 30.0
STEADY_AFTER = 10.0  # A process that lasted this long is not part of a crash loop.
CRASH_LOOP = 3
_CLEAN_UP_TIME = 5.0

log = structlog.get_logger(service="dev")


class Keeper:
    def __init__(self, launch: Launch, nursery: Nursery, router: Router, book: AddressBook) -> None:
        self.launch = launch
        self.born = time.monotonic()
        self.crashes = 0
        self._nursery = nursery
        self._router = router
        self._book = book
        self._address = ""
        self._last_error = ""

    @property
    def is_up(self) -> bool:
        contact = self._router.fleet.contacts.get(self._address)
        return contact is not None and contact.excuse is None

    @property
    def settled(self) -> bool:
        """Whether its first start has ended, one way or another."""
        contact = self._router.fleet.contacts.get(self._address)
        return self.crashes > 0 or (contact is not None and contact.settled)

    async def run(self) -> None:
        """Cancelling it drains the process and stops it."""
        label = self.launch.contract.label
        while True:
            began = time.monotonic()
            ending = await self._run_process()
            self.crashes = 1 if time.monotonic() - began > STEADY_AFTER else self.crashes + 1
            delay = min(FIRST_DELAY * 2 ** min(self.crashes - 1, 10), LONGEST_DELAY)
            if self.crashes >= CRASH_LOOP:
                log.error(
                    f"{label} keeps crashing: {self.crashes} times in a row, and now it {ending}. "
                    f"Trying again in {delay:g} s, or when you save it"
                )
            else:
                log.warning(f"{label} {ending}; restarting it")
            await asyncio.sleep(delay)

    async def _run_process(self) -> str:
        config = self._router.live.config
        job = {
            "task": "serve",
            "log_level": config.log_level,
            "drain_timeout": config.drain_timeout,
            "certificates": self._router.live.loaded.tls_folder("service"),
        }
        async with spawned(self._nursery, self.launch.wish, **job) as process:
            try:
                answer = await process.answer()
                if "error" in answer:
                    if answer["error"] != self._last_error:
                        output.complain(f"{self.launch.contract.label}: {answer['error']}")
                    self._last_error = answer["error"]
                    return "did not start"
                self._address = answer["address"]
                self._book.add(self._address)
                return await process.ending()
            finally:
                self._book.remove(self._address)
                self._address = ""
                await process.stop(config.drain_timeout + _CLEAN_UP_TIME)
