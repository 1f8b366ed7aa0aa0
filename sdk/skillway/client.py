"""The async client, which reaches a router over a link."""

import asyncio
import time
from pathlib import Path
from typing import Any, Self, Unpack

from skillway.calls import Caller, CallOptions, Reply, reply_of
from skillway.errors import OutcomeUnknown, RouterUnreachable, Unavailable
from skillway.wire.dialer import Dialer
from skillway.wire.outgoing import Outgoing
from skillway.wire.router_target import RouterTarget, Token

ROUTER_PATIENCE = 30.0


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

    async def start(self, name: str, input: Any = None, **options: Unpack[CallOptions]) -> str:
        """Start a durable run, and return its id as soon as it is stored."""
        with await self._begin(name, input, options, events=False, detach=True) as call:
            return (await call.result())[1].run_id

    async def wait(self, run_id: str, *, timeout: float | None = None) -> Reply:
        """Wait for one of your runs, through restarts of the router, and return its outcome."""
        deadline = None if timeout is None else time.monotonic() + timeout
        give_up_at = time.monotonic() + ROUTER_PATIENCE
        while True:
            left = CallOptions(timeout=deadline and max(0.001, deadline - time.monotonic()))
            try:
                with await self._begin(
                    run_id, None, left, events=False, awaited_run=run_id
                ) as call:
                    return await reply_of(call)
            except (RouterUnreachable, Unavailable, OutcomeUnknown) as error:
                if not isinstance(error, RouterUnreachable):
                    give_up_at = time.monotonic() + ROUTER_PATIENCE
                # Only the run's own errors carry its id.
                if error.run_id or time.monotonic() > min(give_up_at, deadline or give_up_at):
                    raise
            await asyncio.sleep(0.1)

    async def _start(self, fields: dict[str, Any]) -> Outgoing:
        return await self._dialer.start(fields)
