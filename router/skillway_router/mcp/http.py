"""Reaches an MCP server by streamable HTTP."""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client

from skillway.errors import SetupError
from skillway_router.config.mcp import McpServer

CONNECT_TIMEOUT = 5.0
_NOT_ADMITTED = {401: "Check `token_env`", 403: "Check `token_env`", 429: "Call it less often"}
_FROM_A_PROXY = (502, 503, 504)


class _BadStatus(httpx2.RequestError):
    """The SDK hides a response's status, but passes on an error of this kind as a cause."""

    def __init__(self, status: int) -> None:
        super().__init__(f"it answers HTTP {status}. {_NOT_ADMITTED.get(status, 'Check on it')}")
        self.status = status


@contextlib.asynccontextmanager
async def dialed(server: McpServer, limit: int) -> AsyncIterator[Any]:
    """The SDK's streams. A request that fails leaves the others running."""
    assert server.url
    client = await asyncio.to_thread(  # It reads the trusted authorities from disk.
        httpx2.AsyncClient,
        headers=_credentials(server.token_env),
        # Each call has its own deadline, and each skill a limit on calls at once.
        timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT),
        limits=httpx2.Limits(max_connections=None),
        # A proxy must not see the token of a plain request to loopback.
        trust_env=not server.is_local or server.url.startswith("https:"),
        event_hooks={"response": [_check_status]},
    )
    async with (
        client,
        streamable_http_client(
            server.url,
            http_client=client,
            max_sse_event_size=limit,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        try:
            yield streams
        finally:
            # The SDK now ends the session by a request, which a stuck server would never answer.
            client.timeout = httpx2.Timeout(1)


def never_started(error: BaseException) -> bool:
    # The same causes can come from resuming an answer's stream, which the SDK words otherwise.
    if not str(error).startswith("HTTP request failed"):
        return False
    if isinstance(cause := error.__cause__, _BadStatus):
        return cause.status in _NOT_ADMITTED
    return isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)


def explain(error: httpx2.RequestError) -> str:
    if isinstance(error, _BadStatus):
        return str(error)
    detail = str(error).rstrip(".") or type(error).__name__
    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
        return f"it is unreachable ({detail}). Check its `url`"
    return f"the connection broke ({detail})"


def _credentials(variable: str | None) -> dict[str, str]:
    if not variable:
        return {}
    token = os.environ.get(variable, "").strip().removeprefix("Bearer ")
    if not re.fullmatch(r"[!-~]+", token):
        raise SetupError(f"set {variable} to its token, on one line, where the router starts")
    return {"authorization": f"Bearer {token}"}


async def _check_status(response: httpx2.Response) -> None:
    status = response.status_code
    if response.request.method == "POST" and status in (*_NOT_ADMITTED, *_FROM_A_PROXY):
        raise _BadStatus(status)
