"""The router's HTTP port."""

import asyncio
import contextlib
import functools
import random
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any, cast

import uvicorn
from google.protobuf.descriptor import FileDescriptor
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from skillway.gateway.app import HttpApp
from skillway.gateway.backend import Backend
from skillway.gateway.mcp_http import McpEndpoint
from skillway.gateway.origins import OwnPagesOnly
from skillway.wire.tls import CHAIN_FILE, KEY_FILE, Bundle, Certificates
from skillway_router.doors.console import api, page

_IDLE_TIMEOUT = 95  # Longer than the usual pools keep a connection, so that they close it first.


def build_app(
    backend: Backend,
    is_ready: Callable[[], bool],
    doors: Mapping[FileDescriptor, object],
    *,
    checks_tokens: bool,
    more_routes: Sequence[BaseRoute] = (),
) -> ASGIApp:
    async def healthz(_: Request) -> PlainTextResponse:
        return PlainTextResponse("ok\n")

    async def readyz(_: Request) -> PlainTextResponse:
        return PlainTextResponse("ready\n") if is_ready() else PlainTextResponse("not ready\n", 503)

    routes = [
        Route("/mcp", McpEndpoint(backend)),
        Route("/healthz", healthz),
        Route("/readyz", readyz),
        Route(api.PATH, api.OperatorApi(doors, backend, is_ready)),
        *page.routes(),
        *more_routes,
    ]
    app = HttpApp(backend, routes)
    # Where a token is needed, a page gains nothing by rebinding, and any name will do.
    return OwnPagesOnly(app, ["*"] if checks_tokens else [], [], "Set `auth` to allow others.")


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The router drains first, and answers health checks meanwhile.


class _Connection(HttpToolsProtocol):
    """Once it is old, its next answer says `Connection: close`, which races no request."""

    def __init__(self, *, lifetime: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._timer = self.loop.call_later(lifetime * random.uniform(0.8, 1), self._grow_old)

    @property
    def is_busy(self) -> bool:
        is_answering = bool(self.cycle) and not self.cycle.response_complete
        return is_answering or self.transport.get_write_buffer_size() > 0

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _grow_old(self) -> None:
        if self in self.connections:  # Or its handshake never ended.
            self.retire(within=0)
            self._timer = self.loop.call_later(_IDLE_TIMEOUT, self.shutdown)


class Connections:
    def __init__(self, server: uvicorn.Server) -> None:
        self._state = server.server_state

    @property
    def idle(self) -> bool:
        return not any(cast(_Connection, each).is_busy for each in self._state.connections)

    def drain(self) -> None:
        """Close each when it has its answer. New ones still get one, for health checks."""
        self._state.lame_duck = True
        for connection in list(self._state.connections):
            connection.shutdown()


def _rotating_context(certificates: Certificates) -> ssl.SSLContext:
    @functools.lru_cache(maxsize=1)
    def context_for(_: Bundle) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificates.folder / CHAIN_FILE, certificates.folder / KEY_FILE)
        return context

    def use_current(connection: Any, _name: str | None, _context: object) -> None:
        connection.context = context_for(certificates.current())

    first = context_for(certificates.current())
    first.sni_callback = use_current
    return first


@contextlib.asynccontextmanager
async def serving(
    app: ASGIApp, listener: socket.socket, certificates: Certificates | None, lifetime: float
) -> AsyncIterator[Connections]:
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",
        lifespan="off",
        http=cast(Any, functools.partial(_Connection, lifetime=lifetime)),
        timeout_keep_alive=_IDLE_TIMEOUT,
        ws="none",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ssl_context_factory=(lambda *_: _rotating_context(certificates)) if certificates else None,
        timeout_graceful_shutdown=1,
    )
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield Connections(server)
    finally:
        server.should_exit = True
        await task
