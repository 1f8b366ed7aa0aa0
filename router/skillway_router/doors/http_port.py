"""The router's HTTP port."""

import asyncio
import contextlib
import functools
import random
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import uvicorn
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from skillway.gateway.app import HttpApp
from skillway.gateway.backend import Backend
from skillway.gateway.mcp_http import McpEndpoint
from skillway.gateway.origins import OwnPagesOnly
from skillway.wire.tls import CHAIN_FILE, KEY_FILE, Bundle, Certificates


def build_app(backend: Backend, is_ready: Callable[[], bool], *, checks_tokens: bool) -> ASGIApp:
    async def healthz(_: Request) -> PlainTextResponse:
        return PlainTextResponse("ok\n")

    async def readyz(_: Request) -> PlainTextResponse:
        return PlainTextResponse("ready\n") if is_ready() else PlainTextResponse("not ready\n", 503)

    routes = [Route("/healthz", healthz), Route("/readyz", readyz)]
    app = HttpApp(backend, [Route("/mcp", McpEndpoint(backend)), *routes])
    # Where a token is needed, a page gains nothing by rebinding, and any name will do.
    return OwnPagesOnly(app, ["*"] if checks_tokens else [], [], "Set `auth` to allow others.")


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The router drains first, and answers health checks meanwhile.


def _protocol(lifetime: float) -> type[HttpToolsProtocol]:
    class Rebalancing(HttpToolsProtocol):
        """An old connection's next answer says `Connection: close`, which races no request."""

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._closes_at = time.monotonic() + lifetime * random.uniform(0.8, 1)

        def on_headers_complete(self) -> None:
            super().on_headers_complete()
            if self.cycle and time.monotonic() > self._closes_at:
                self.cycle.keep_alive = False

    return Rebalancing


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
) -> AsyncIterator[None]:
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",
        lifespan="off",
        http=_protocol(lifetime),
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
        yield
    finally:
        server.should_exit = True
        await task
