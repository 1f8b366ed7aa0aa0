"""Makes plain gRPC calls to a router's own services."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import grpc

from skillway.wire import endpoints
from skillway.wire.router_target import RouterTarget, Token

R = TypeVar("R")

TIMEOUT = 30


class PlainClient:
    def __init__(
        self,
        address: str | None = None,
        *,
        token: Token | None = None,
        ca: str | Path | None = None,
    ) -> None:
        """Its arguments are those of `AsyncClient`."""
        self._target = RouterTarget(address, token, ca)
        self.address = self._target.address

    @contextlib.contextmanager
    def channel(self) -> Iterator[grpc.Channel]:
        """A channel to the router, whose failures are raised as `MeshError`."""
        with endpoints.dial(self.address, self._target.credentials(), api=grpc) as channel:
            try:
                yield channel
            except grpc.RpcError as error:
                raise self._target.explain(error) from error

    def _ask(
        self,
        method: Callable[[grpc.Channel], Callable[..., R]],
        request: object,
        timeout: float | None = TIMEOUT,
    ) -> R:
        with self.channel() as channel:
            return method(channel)(request, timeout=timeout, metadata=self._target.metadata())
