"""The async client, which reaches a router over a link."""

from pathlib import Path
from typing import Any, Self

from skillway.calls import Caller
from skillway.wire.dialer import Dialer
from skillway.wire.outgoing import Outgoing
from skillway.wire.router_target import RouterTarget, Token


class AsyncClient(Caller):
    """Calls services from one event loop. It connects when first used, and again after a loss.

    Args:
        address: `host:port`. By default `SKILLWAY_ROUTER`, or else `127.0.0.1:7400`.
        token: A JWT, the `Path` of a file that holds one, or a function that returns one. The
            last two are read again before it expires. By default `SKILLWAY_TOKEN`, or the file
            that `SKILLWAY_TOKEN_FILE` names.
        ca: The file of the authority that signed the router's certificate. By default
            `SKILLWAY_CA`, or else the public authorities, or on loopback no TLS.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        token: Token | None = None,
        ca: str | Path | None = None,
    ) -> None:
        target = RouterTarget(address, token, ca)
        self.address = target.address
        self._dialer = Dialer(target, target.dial)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Hang up, which cancels the calls that are still running."""
        await self._dialer.close()

    async def _start(self, fields: dict[str, Any]) -> Outgoing:
        return await self._dialer.start(fields)
