"""Where a router is, and how to get in: whom to trust, and which token to show."""

import asyncio
import copy
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc

from skillway.errors import MeshError, RouterUnreachable, SetupError
from skillway.wire import addresses, endpoints, failures, tls

TOKEN_VARIABLE = "SKILLWAY_TOKEN"
TOKEN_FILE_VARIABLE = "SKILLWAY_TOKEN_FILE"
CA_VARIABLE = "SKILLWAY_CA"
MAX_TOKEN_LENGTH = 7000  # gRPC may refuse metadata past 8 KiB.

Token = str | Path | Callable[[], str]
Metadata = tuple[tuple[str, str], ...]


class RouterTarget:
    """None takes a value from the environment, and empty text means that there is none."""

    def __init__(
        self, address: str | None = None, token: Token | None = None, ca: str | Path | None = None
    ) -> None:
        self.address = address or addresses.default_router()
        try:
            host, _ = addresses.split(self.address)
        except ValueError as error:
            raise SetupError(f"The router's address is wrong: {error}.") from None
        if token is None:
            file = os.environ.get(TOKEN_FILE_VARIABLE)
            token = os.environ.get(TOKEN_VARIABLE) or (Path(file) if file else "")
        self._token = token
        self._last_good: Metadata = ()
        self._ca = os.environ.get(CA_VARIABLE, "") if ca is None else ca
        # So a token never crosses a network in the clear.
        self._uses_tls = bool(self._ca) or not addresses.is_loopback(host)

    def credentials(self) -> grpc.ChannelCredentials | None:
        """Read for each connection, as the token is, so that both can change."""
        if not self._uses_tls:
            return None
        return tls.trusting(Path(self._ca).expanduser() if self._ca else None)

    def dial(self, *options: tuple[str, Any]) -> Any:
        return endpoints.dial(self.address, self.credentials(), *endpoints.KEEPALIVE, *options)

    def on_behalf_of(self, authorization: str) -> "RouterTarget":
        """The same router, for someone who sent this header."""
        other = copy.copy(self)
        other._token, other._last_good = "", (("authorization", authorization),)
        return other

    def metadata(self) -> Metadata:
        """The last good token outlives a file that is being rewritten, or a function's bad day."""
        try:
            self._last_good = self._fresh_metadata() or self._last_good
        except Exception:
            if not self._last_good:
                raise
        return self._last_good

    def _fresh_metadata(self) -> Metadata:
        token = self._read_token().strip().removeprefix("Bearer ")
        if not re.fullmatch(rf"[\w.=+/-]{{0,{MAX_TOKEN_LENGTH}}}", token, re.ASCII):
            raise SetupError(
                f"The token is not a JWT of up to {MAX_TOKEN_LENGTH:,} characters. "
                "Give it on one line, with no quotes."
            )
        return (("authorization", f"Bearer {token}"),) if token else ()

    async def fetch_metadata(self) -> Metadata:
        """A token's function may block, so it gets a thread."""
        return await asyncio.to_thread(self.metadata) if callable(self._token) else self.metadata()

    def explain(self, error: grpc.RpcError | None) -> MeshError:
        """Why a connection, or a plain call on one, failed."""
        if error and (refusal := failures.from_status(error)):
            return refusal
        if error and (cause := tls.handshake_failure(error)):
            return RouterUnreachable(
                f"TLS to {self.address} failed. {CA_VARIABLE} (or `ca`) must be the file of the "
                "authority that signed the router's certificate, which must be for this host "
                f"name. For a router with no TLS, leave it unset. gRPC says: {cause}"
            )
        return RouterUnreachable(
            f"No router answers at {self.address}. Start one with `skillway dev`, "
            f"or give its address (--router, or {addresses.ROUTER_VARIABLE})."
            + ("" if self._uses_tls else f" If it uses TLS, set {CA_VARIABLE} (or `ca`).")
        )

    def _read_token(self) -> str:
        if not isinstance(self._token, Path):
            return self._token if isinstance(self._token, str) else self._token()
        try:
            return self._token.expanduser().read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "save it as UTF-8"
            raise SetupError(f"The token file {self._token} cannot be read: {cause}.") from None
