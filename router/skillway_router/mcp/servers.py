"""Keeps a contact for each MCP server in the configuration. It does not import the SDK."""

import asyncio
import contextlib
import time
from collections.abc import Iterator

from skillway import tasks
from skillway.errors import SetupError
from skillway.gateway import mcp_sdk
from skillway.processes import Nursery
from skillway_router.config.live import POLL_INTERVAL, LiveConfig
from skillway_router.events.bus import Bus
from skillway_router.fleet.catalog import Catalog
from skillway_router.mcp.roster import Roster

SETTLE_TIMEOUT = 20.0


class McpServers:
    def __init__(self, catalog: Catalog, live: LiveConfig, bus: Bus) -> None:
        if live.config.mcp_servers:
            mcp_sdk.require()
        self._catalog, self._live, self._bus = catalog, live, bus
        self._rosters: dict[str, Roster] = {}
        self._contacts: dict[str, tuple[object, asyncio.Event]] = {}  # Settings, and a dismissal.
        self._running: set[asyncio.Task[None]] = set()
        self._nursery: Nursery | None = None
        self._cleanup = contextlib.ExitStack()
        self._settle_by = time.monotonic() + SETTLE_TIMEOUT

    @property
    def skills(self) -> list[str]:
        return [label for roster in self._rosters.values() for label in roster.labels]

    def excuses(self) -> Iterator[tuple[str, str]]:
        """Each server or tool that gets no calls, and why."""
        for _, roster in sorted(self._rosters.items()):
            yield from roster.excuses()

    async def settle(self) -> None:
        """Wait until every server has been tried, or the router has been starting for too long."""

        def all_tried() -> bool:
            tried = {name for name, roster in self._rosters.items() if roster.settled}
            return tried.issuperset(self._live.config.mcp_servers)

        await tasks.until(all_tried, max(0, self._settle_by - time.monotonic()))

    async def run(self) -> None:
        with self._cleanup:
            try:
                while True:
                    self._reconcile()
                    await asyncio.sleep(POLL_INTERVAL)
            finally:
                await tasks.stop(*self._running)

    def _reconcile(self) -> None:
        wanted = self._live.config.mcp_servers
        for name, (connection, dismissed) in list(self._contacts.items()):
            if name not in wanted or wanted[name].connection != connection:
                dismissed.set()
                del self._contacts[name]
                self._rosters[name].set_aside("connecting")
        for name in self._rosters.keys() - wanted.keys():
            self._rosters.pop(name).forget()
        for name, server in wanted.items():
            if name not in self._rosters:
                self._rosters[name] = Roster(name, self._catalog, self._live, self._bus)
            if name not in self._contacts:
                self._contacts[name] = server.connection, (dismissed := asyncio.Event())
                task = asyncio.create_task(self._keep_in_touch(self._rosters[name], dismissed))
                self._running.add(task)
                task.add_done_callback(self._running.discard)
            self._rosters[name].review()

    async def _keep_in_touch(self, roster: Roster, dismissed: asyncio.Event) -> None:
        try:
            await asyncio.to_thread(mcp_sdk.load, "skillway_router.mcp.contact")
        except SetupError as error:
            roster.fail(str(error))
            return
        from skillway_router.mcp.contact import Contact

        await Contact(roster, self._live, self._shared_nursery, dismissed).run()

    def _shared_nursery(self) -> Nursery:
        """It has a process of its own, which a router with no `command` can do without."""
        self._nursery = self._nursery or self._cleanup.enter_context(Nursery())
        return self._nursery
