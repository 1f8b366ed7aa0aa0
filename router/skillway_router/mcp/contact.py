"""Stays in touch with one MCP server: connects, follows its tools, and reconnects."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from importlib import metadata

from mcp import Client, MCPError, types
from mcp.client.session import MessageHandlerFnT
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost

from skillway import secrets, tasks
from skillway.errors import SetupError
from skillway.processes import Nursery
from skillway_router.config.live import LiveConfig
from skillway_router.fleet.contact import REDIAL_INTERVAL
from skillway_router.mcp import http, stdio
from skillway_router.mcp.roster import Roster
from skillway_router.mcp.session import Session, cause_of

START_TIMEOUT = 120.0  # `npx` and `uvx` may download a server first.
LIST_TIMEOUT = 10.0
LONGEST_PAUSE = 10.0  # Each try may start a process, or count against someone's quota.
_SHORTEST_REFRESH = 0.1


class Contact:
    """Once it is dismissed it leaves the roster alone, and ends when its calls have."""

    def __init__(
        self,
        roster: Roster,
        live: LiveConfig,
        nursery: Callable[[], Nursery],
        dismissed: asyncio.Event,
    ) -> None:
        self._roster, self._live = roster, live
        self._nursery = nursery
        self._dismissed = dismissed
        self._pause = REDIAL_INTERVAL

    async def run(self) -> None:
        async with asyncio.TaskGroup() as sessions:
            while not self._dismissed.is_set():
                # The next session need not wait for the calls that are still on this one.
                retired = asyncio.Event()
                sessions.create_task(self._serve(retired))
                await retired.wait()
                await tasks.first_of(self._dismissed.wait(), asyncio.sleep(self._pause))
                self._pause = min(2 * self._pause, LONGEST_PAUSE)

    async def _serve(self, retired: asyncio.Event) -> None:
        def retire(cause: str) -> None:
            if not (retired.is_set() or self._dismissed.is_set()):
                self._roster.fail(cause)
            retired.set()

        stale = asyncio.Event()

        async def on_message(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                stale.set()

        try:
            async with contextlib.AsyncExitStack() as stack:
                starting = await stack.enter_async_context(asyncio.timeout(START_TIMEOUT))
                async with tasks.background(self._expire_if_dismissed(starting)):
                    client = await stack.enter_async_context(self._client(on_message, retire))
                    session = Session(client, retired, stale)
                    tools = await session.tools()
                    stack.push_async_callback(session.close)  # Sooner, it would hide the failure.
                starting.reschedule(None)
                if not (retired.is_set() or self._dismissed.is_set()):
                    self._pause = REDIAL_INTERVAL
                    self._roster.offer(tools)
                    async with tasks.background(
                        _listen(client, stale), self._follow(session, retire)
                    ):
                        await tasks.first_of(retired.wait(), self._dismissed.wait())
                retired.set()
                await session.drain()
        except TimeoutError:
            retire(f"it listed no tools within {START_TIMEOUT:g} s. Check that it speaks MCP")
        except Exception as error:
            retire(cause_of(error))

    async def _expire_if_dismissed(self, starting: asyncio.Timeout) -> None:
        await self._dismissed.wait()
        if not starting.expired():
            starting.reschedule(0)

    def _client(self, on_message: MessageHandlerFnT, on_end: Callable[[str], None]) -> Client:
        config = self._live.config
        if not (server := config.mcp_servers.get(self._roster.server)):
            raise SetupError("it is no longer in the configuration")
        # Whatever a variable's name, a server may repeat its value in an error.
        secrets.remember({"secret": [os.environ.get(name, "") for name in server.variables]})
        # A result may hold its output twice, once as escaped text.
        limit = 3 * config.limits.max_payload + 2**20
        if server.command:
            folder, address = self._live.loaded.folder, self._roster.address
            transport = stdio.launched(server, folder, self._nursery(), address, limit, on_end)
        else:
            transport = http.dialed(server, limit)
        return Client(
            transport,
            client_info=types.Implementation(name="skillway", version=metadata.version("skillway")),
            message_handler=on_message,
            cache=None,
            validate_tool_results=False,  # The router checks every output.
        )

    async def _follow(self, session: Session, retire: Callable[[str], None]) -> None:
        """Listing doubles as the health check, since not every version of MCP has a ping."""
        while server := self._live.config.mcp_servers.get(self._roster.server):
            await tasks.first_of(session.stale.wait(), asyncio.sleep(server.refresh_interval))
            session.stale.clear()
            try:
                async with asyncio.timeout(LIST_TIMEOUT):
                    tools = await session.tools()
            except TimeoutError:  # It may only be busy with a call that blocks it.
                if not self._dismissed.is_set():
                    self._roster.stall()
                session.stale.set()
                continue
            except Exception as error:
                retire(cause_of(error))
                return
            if session.retired.is_set() or self._dismissed.is_set():
                return
            self._roster.offer(tools)
            await asyncio.sleep(_SHORTEST_REFRESH)


async def _listen(client: Client, stale: asyncio.Event) -> None:
    """From MCP 2026-07-28, a server tells of changes only if it is asked to."""
    capability = client.server_capabilities.tools
    while capability and capability.list_changed:
        try:
            async with client.listen(tools_list_changed=True) as changes:
                stale.set()  # For what changed before it was listening.
                async for _ in changes:
                    stale.set()
        except ListenNotSupportedError:
            return
        except (MCPError, SubscriptionLost):
            stale.set()  # The server may have gone.
        await asyncio.sleep(LONGEST_PAUSE)
