"""The router's HTTP port."""

import asyncio
import contextlib
import functools
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from skillway.wire import addresses
from skillway.wire.tls import CHAIN_FILE, KEY_FILE, Bundle, Certificates


def build_app(is_ready: Callable[[], bool], *, checks_tokens: bool) -> Starlette:
    async def healthz(_: Request) -> PlainTextResponse:
        return PlainTextResponse("ok\n")

    async def readyz(_: Request) -> PlainTextResponse:
        return PlainTextResponse("ready\n") if is_ready() else PlainTextResponse("not ready\n", 503)

    routes = [Route("/healthz", healthz), Route("/readyz", readyz)]
    return Starlette(
        routes=routes, middleware=[Middleware(_SameOriginOnly, any_host=checks_tokens)]
    )


class _SameOriginOnly:
    """Stops a web page from reaching a mesh on a laptop, directly or by rebinding its own name."""

    def __init__(self, app: ASGIApp, *, any_host: bool) -> None:
        """Where a token is needed, a page gains nothing by rebinding, and any name will do."""
        self._app = app
        self._any_host = any_host

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        is_own_origin = origin in (None, f"{scope['scheme']}://{host}")
        if is_own_origin and (self._any_host or _is_loopback_name(host)):
            await self._app(scope, receive, send)
        else:
            refusal = (
                "Refused: the Host must be a loopback name, and any Origin must be the same.\n"
            )
            await PlainTextResponse(refusal, 403)(scope, receive, send)


def _is_loopback_name(host: str) -> bool:
    try:
        return addresses.is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The router drains first, and answers health checks meanwhile.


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
    app: ASGIApp, listener: socket.socket, certificates: Certificates | None
) -> AsyncIterator[None]:
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",
        lifespan="off",
        ws="none",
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
