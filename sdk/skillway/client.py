"""The async client, which reaches a router over a link."""

import asyncio
import contextlib
import time
from typing import Any, Self

from skillway import tasks
from skillway.calls import Caller
from skillway.errors import DeadlineExceeded, RouterUnreachable, SetupError
from skillway.v1.router_pb2_grpc import RouterStub
from skillway.wire import addresses, endpoints, sessions
from skillway.wire.link import Link
from skillway.wire.outgoing import Outgoing


def router_address(address: str | None) -> str:
    address = address or addresses.default_router()
    try:
        addresses.split(address)
    except ValueError as error:
        raise SetupError(f"The router's address is wrong: {error}.") from None
    return address


def no_router(address: str) -> RouterUnreachable:
    return RouterUnreachable(
        f"No router answers at {address}. Start one with `skillway dev`, "
        f"or give its address (--router, or {addresses.ROUTER_VARIABLE})."
    )


class AsyncClient(Caller):
    """Calls services from one event loop. It connects when first used, and again after a loss.

    `address` is `host:port`, by default from `SKILLWAY_ROUTER` or else `127.0.0.1:7400`.
    """

    def __init__(self, address: str | None = None) -> None:
        self.address = router_address(address)
        self._link: Link | None = None
        self._dialing: asyncio.Future[Link | None] | None = None
        self._sessions: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Hang up, which cancels the calls that are still running."""
        await tasks.stop(*self._sessions)

    async def _start(self, fields: dict[str, Any]) -> Outgoing:
        link = self._link
        if link is None or link.retired.is_set():
            link = await self._connect_within(fields)
        return await link.start(fields)

    async def _connect_within(self, fields: dict[str, Any]) -> Link:
        if self._dialing is None or self._dialing.done():
            self._dialing = asyncio.get_running_loop().create_future()
            session = asyncio.create_task(self._hold_link(self._dialing))
            self._sessions.add(session)
            session.add_done_callback(self._sessions.discard)
        began = time.monotonic()
        done, _ = await asyncio.wait([self._dialing], timeout=fields.get("timeout_seconds"))
        if not done:
            raise DeadlineExceeded(f"Time ran out connecting to {self.address}.", started=False)
        if not (link := done.pop().result()):
            raise no_router(self.address)
        if "timeout_seconds" in fields:
            fields["timeout_seconds"] -= time.monotonic() - began
        return link

    async def _hold_link(self, dialing: asyncio.Future[Link | None]) -> None:
        try:
            with contextlib.suppress(ConnectionError):
                async with (
                    endpoints.dial(self.address, *endpoints.KEEPALIVE) as channel,
                    sessions.dialed(RouterStub(channel).Link, Link()) as link,
                ):
                    self._link = link
                    dialing.set_result(link)
                    await link.retired.wait()
                    await tasks.until(lambda: not link.awaiting)
        finally:
            if not dialing.done():
                dialing.set_result(None)
