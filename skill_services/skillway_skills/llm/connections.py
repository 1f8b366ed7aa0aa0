"""Kept-alive connections to one server.

For every request, httpx's pool looks at each of its connections, several times over. With dozens
of them that is most of the work, so here each connection has a pool to itself.
"""

import contextlib
import urllib.request
from collections.abc import AsyncIterator, Mapping

import httpx

from skillway.wire import addresses

_LIMITS = httpx.Limits(max_connections=1, keepalive_expiry=60)
_TIMEOUTS = {"timeout": {"connect": 10.0}}


class Connections:
    """Holds as many as were ever in use at once. It follows no redirect, so a key goes nowhere."""

    def __init__(self, url: httpx.URL, headers: Mapping[str, str]) -> None:
        self._url, self._headers = url, httpx.Headers(headers)
        self._tls = url.scheme == "https" and httpx.create_ssl_context()  # Slow, so made once.
        self._proxy = _proxy_for(url)
        self._idle: list[httpx.AsyncHTTPTransport] = []

    @contextlib.asynccontextmanager
    async def post(self, body: bytes) -> AsyncIterator[httpx.Response]:
        """Leaving the block before the reply has been read hangs up."""
        request = httpx.Request(
            "POST", self._url, headers=self._headers, content=body, extensions=_TIMEOUTS
        )
        transport, response = await self._send(request)
        try:
            yield response
        finally:
            await response.aclose()
            self._idle.append(transport)

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    async def _send(
        self, request: httpx.Request
    ) -> tuple[httpx.AsyncHTTPTransport, httpx.Response]:
        if self._idle:
            transport = self._idle.pop()  # The one used last is the likeliest to be alive.
            # The server may be closing it at this very moment, which is no outage.
            with contextlib.suppress(httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError):
                return transport, await transport.handle_async_request(request)
        transport = httpx.AsyncHTTPTransport(self._tls, limits=_LIMITS, proxy=self._proxy)
        return transport, await transport.handle_async_request(request)


def _proxy_for(url: httpx.URL) -> str | None:
    if addresses.is_loopback(url.host) or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
