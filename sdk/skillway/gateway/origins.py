"""Stops a web page from driving a mesh, directly or by rebinding its own name to a laptop."""

import functools
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Receive, Scope, Send

from skillway.errors import Forbidden
from skillway.gateway import problems
from skillway.hints import quoted
from skillway.wire import addresses


class OwnPagesOnly:
    """Loopback names are always allowed, and "*" among `hosts` allows any."""

    def __init__(
        self, app: ASGIApp, hosts: Collection[str], origins: Collection[str], fix: str
    ) -> None:
        self._app = app
        self._hosts = {host.lower() for host in hosts}
        self._origins = origins
        self._fix = fix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and (objection := self._objection(dict(scope["headers"]))):
            app = problems.response_for(Forbidden(objection))
        await app(scope, receive, send)

    def _objection(self, headers: dict[bytes, bytes]) -> str | None:
        host = headers.get(b"host", b"").decode("latin-1")
        if "*" not in self._hosts and (name := _foreign_name(host)) not in (None, *self._hosts):
            return f"The Host {quoted(name or '')} is not a loopback name. {self._fix}"
        if b"origin" in headers:
            origin = headers[b"origin"].decode("latin-1")
            # By either scheme, since a proxy may have ended the TLS.
            if origin not in (f"http://{host}", f"https://{host}", *self._origins):
                return f"A page from {quoted(origin)} may not call this mesh. Call from a server."
        return None


@functools.lru_cache(maxsize=64)
def _foreign_name(host: str) -> str | None:
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return host
    return None if addresses.is_loopback(name) else name
