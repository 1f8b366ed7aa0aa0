"""Lets a gRPC servicer answer an HTTP request."""

import contextlib
from collections.abc import Callable
from typing import Any, cast

import grpc

from skillway.wire import failures

Metadata = tuple[tuple[str, Any], ...]


class HttpContext(contextlib.ExitStack):
    """As much of a servicer's context as the doors use. The call is done when its block ends."""

    def __init__(self, authorization: str) -> None:
        super().__init__()
        self._authorization = authorization
        self._code, self._details = grpc.StatusCode.OK, ""
        self._trailers: Metadata = ()

    def raise_for_status(self) -> None:
        """Raise the `MeshError` that the servicer ended the call with, if any."""
        status = grpc.aio.AioRpcError(
            self._code, grpc.aio.Metadata(), grpc.aio.Metadata(*self._trailers), self._details
        )
        if error := failures.from_status(cast(grpc.RpcError, status)):
            raise error

    def invocation_metadata(self) -> Metadata:
        return (("authorization", self._authorization),)

    def time_remaining(self) -> None:
        return None

    def add_done_callback(self, callback: Callable[[object], None]) -> None:
        self.callback(callback, self)

    def set_code(self, code: grpc.StatusCode) -> None:
        self._code = code

    def set_details(self, details: str) -> None:
        self._details = details

    def set_trailing_metadata(self, trailers: Metadata) -> None:
        self._trailers = trailers
