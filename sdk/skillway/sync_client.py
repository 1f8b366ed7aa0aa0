"""The client for plain code, which runs the async one on a background thread."""

import asyncio
import os
import threading
import weakref
from collections.abc import Coroutine
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack

import uvloop

from skillway.blocking import BlockingCaller
from skillway.calls import CallOptions, Reply
from skillway.client import AsyncClient
from skillway.errors import SetupError
from skillway.wire.router_target import Token

T = TypeVar("T")


class Client(BlockingCaller):
    """Calls services from plain code. One client serves any number of threads.

    Its arguments are those of `AsyncClient`.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        token: Token | None = None,
        ca: str | Path | None = None,
    ) -> None:
        self._client = client = AsyncClient(address, token=token, ca=ca)
        self.address = client.address
        super().__init__(client, _background_loop())
        self._hang_up = weakref.finalize(self, _close_soon, client, self._loop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Hang up, which cancels the calls that are still running."""
        if closing := self._hang_up():
            closing.result()

    def start(self, name: str, input: Any = None, **options: Unpack[CallOptions]) -> str:
        """Start a durable run, and return its id as soon as it is stored."""
        return self._wait(self._client.start(name, input, **options))

    def wait(self, run_id: str, *, timeout: float | None = None) -> Reply:
        """Wait for one of your runs, through restarts of the router, and return its outcome."""
        return self._wait(self._client.wait(run_id, timeout=timeout))

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        if os.getpid() != _loop_owner:
            work.close()
            raise SetupError(_FORKED)
        if not self._hang_up.alive:
            work.close()
            raise SetupError("The client is closed. Make another.")
        return super()._wait(work)


def _close_soon(client: AsyncClient, loop: asyncio.AbstractEventLoop) -> "Future[None] | None":
    if os.getpid() != _loop_owner:
        return None
    return asyncio.run_coroutine_threadsafe(client.close(), loop)


_FORKED = (
    "This process was forked from one that used a Client, and gRPC would hang. "
    "Start workers by spawn: multiprocessing.get_context('spawn')."
)
_loop_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_loop_owner = 0


def _background_loop() -> asyncio.AbstractEventLoop:
    """One for all clients, and never closed: gRPC remembers every loop that it has seen."""
    global _loop, _loop_owner
    with _loop_lock:
        if _loop is None:
            _loop, _loop_owner = uvloop.new_event_loop(), os.getpid()
            threading.Thread(target=_loop.run_forever, name="skillway", daemon=True).start()
        return _loop
