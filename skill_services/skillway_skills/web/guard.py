"""An HTTP transport that connects only to addresses that it has checked."""

import asyncio
import socket
import ssl
from collections.abc import Sequence

import httpx

from skillway import SkillError
from skillway.hints import quoted
from skillway_skills.web.addresses import Network, is_reachable

_NEXT_ADDRESS_AFTER = 2.0  # Seconds. A broken IPv6 route must not use up the whole deadline.


class GuardedTransport(httpx.AsyncHTTPTransport):
    """Resolves a name once and dials the result, so that a second answer cannot differ."""

    def __init__(self, allowed: Sequence[Network], tls: ssl.SSLContext) -> None:
        # The pool knows connections by address, and would reuse one name's TLS for another.
        super().__init__(verify=tls, limits=httpx.Limits(max_keepalive_connections=0))
        self._allowed = allowed

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        *others, last = await self._addresses(request.url)
        for address in others:
            try:
                return await self._send(request, address, _NEXT_ADDRESS_AFTER)
            except (httpx.ConnectError, httpx.ConnectTimeout):
                continue  # Nothing was sent.
        return await self._send(request, last, None)

    async def _addresses(self, url: httpx.URL) -> list[str]:
        if url.scheme not in ("http", "https") or not url.raw_host:
            raise httpx.InvalidURL("it must start with http:// or https://, and a host")
        if not 0 <= (url.port or 0) < 2**16:
            raise httpx.InvalidURL("its port is out of range")
        loop = asyncio.get_running_loop()
        try:
            found = await loop.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
        except OSError as error:
            raise httpx.ConnectError(f"{quoted(url.host)} does not resolve") from error
        addresses = [str(entry[4][0]) for entry in found]
        if not all(is_reachable(address, self._allowed) for address in addresses):
            # Which address is not said: that would map the private network for the caller.
            raise SkillError(
                "PERMISSION_DENIED",
                f"{quoted(url.host)} is not on the public internet. If it is meant to be "
                "reached, add its network to the `allow` setting.",
            )
        return addresses

    async def _send(
        self, request: httpx.Request, address: str, patience: float | None
    ) -> httpx.Response:
        pinned = httpx.Request(
            request.method,
            request.url.copy_with(host=address),
            headers=request.headers,
            stream=request.stream,
            extensions={
                "sni_hostname": request.url.raw_host.decode(),  # The certificate must match it too.
                "timeout": {"connect": patience},
            },
        )
        return await super().handle_async_request(pinned)
