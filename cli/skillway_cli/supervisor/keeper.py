"""Keeps one process running."""

import asyncio
import contextlib
import time
from dataclasses import dataclass

import structlog

from skillway.logs.records import Record, run_fields
from skillway.processes import Nursery
from skillway_cli.logbook.book import Logbook
from skillway_cli.supervisor.planner import Launch
from skillway_cli.supervisor.process import Process
from skillway_router.app import Router
from skillway_router.discovery.source import AddressBook
from skillway_router.fleet.instance import Instance
from skillway_router.routing.attempt import Attempt

FIRST_DELAY, LONGEST_DELAY = 0.25, 30.0
STEADY_AFTER = 10.0  # A process that lasted this long is not part of a crash loop.
CRASH_LOOP = 3
_CLEAN_UP_TIME = 5.0

log = structlog.get_logger(service="dev")


@dataclass(frozen=True)
class Site:
    """What all keepers share."""

    nursery: Nursery
    router: Router
    book: AddressBook
    logbook: Logbook


class Keeper:
    def __init__(self, launch: Launch, site: Site, loaded: Process | None) -> None:
        """`loaded` is a process that has imported the service already, to begin with."""
        self.launch = launch
        self.born = time.monotonic()
        self.crashes = 0
        self._site = site
        self._router = site.router
        self._loaded = loaded
        self._address = ""
        self._instance: Instance | None = None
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

    @property
    def calls(self) -> int:
        """Those that are running in its process, or queued for it."""
        return instance.gate.load if (instance := self._find_instance()) else 0

    @property
    def is_spent(self) -> bool:
        """Whether it has no calls, and can get no more."""
        return not (self.calls or self._listed_instance())

    def shed(self, share: int) -> None:
        """Send the queued calls beyond its share back, for the router to place again."""
        if instance := self._find_instance():
            instance.gate.turn_away(beyond=share)

    def withdraw(self) -> None:
        """Have the router send it no new calls."""
        self._find_instance()
        self._site.book.remove(self._address)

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
        config, wish = self._router.live.config, self.launch.wish
        job = wish.job(
            "serve",
            self._router.live.loaded,
            drain_timeout=config.drain_timeout,
            certificates=self._router.live.loaded.tls_folder("service"),
        )
        process, self._loaded = self._loaded or Process(self._site.nursery, wish), None
        process.output.lines.service = self.launch.contract.name
        process.output.find_run = self._only_run
        self._instance = None
        with contextlib.closing(process):
            try:
                return await self._serve(process, await process.ask(job))
            finally:
                self._site.book.remove(self._address)
                self._address = ""
                await process.stop(config.drain_timeout + _CLEAN_UP_TIME)

    async def _serve(self, process: Process, answer: dict[str, str]) -> str:
        if error := answer.get("error"):
            if error != self._last_error:
                self._site.logbook.report("error", f"{self.launch.contract.label}: {error}")
            self._last_error = error
            return "did not start"
        self._address = answer["address"]
        self._site.book.add(self._address)
        return await process.ending()

    def _listed_instance(self) -> Instance | None:
        contract = self.launch.contract
        version = self._router.catalog.version(contract.name, contract.version)
        members = version.members if version else ()
        return next((each for each in members if each.address == self._address), None)

    def _find_instance(self) -> Instance | None:
        """It is remembered, since it leaves the catalog before its last calls end."""
        self._instance = self._listed_instance() or self._instance
        return self._instance

    def _only_run(self) -> Record:
        """What bypasses Python names no call, so its run is known only if there is just one."""
        passengers = instance.passengers if (instance := self._find_instance()) else ()
        runs = {it.call.run.id: it.call.run for it in passengers if isinstance(it, Attempt)}
        match list(runs.values()):
            case [run]:
                return run_fields(run.id, run.traceparent)
        return {}
