"""Reads a response's JSON documents, within bounds of size and time."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator

import httpx
from httpx_sse import EventSource

MAX_REPLY_BYTES = 8 * 2**20
TOO_LARGE = f"it is past the limit of {MAX_REPLY_BYTES // 2**20} MiB"
_MAX_ERROR_BYTES = 2**16
_EVENT_STREAM = "text/event-stream"
_LAST_BYTES_WAIT = 0.25


class BrokenReply(Exception):
    """The message is a clause that says how."""


async def error_body(response: httpx.Response) -> bytes:
    """As much as comes, since the status alone says most of it."""
    body = b""
    with contextlib.suppress(httpx.TransportError):
        async for data in response.aiter_raw():
            if len(body := body + data) > _MAX_ERROR_BYTES:
                break
    return body


async def documents(response: httpx.Response, patience: float) -> AsyncGenerator[bytes | str]:
    """Each event of a stream, or the one body. Raises `TimeoutError` if the next is overdue.

    A read timeout would not do: a provider sends comments or blank lines while a request queues.
    """
    pending = 0

    async def bounded() -> AsyncIterator[bytes]:
        nonlocal pending
        async for data in response.aiter_raw():  # No compression was asked for.
            if (pending := pending + len(data)) > MAX_REPLY_BYTES:
                raise BrokenReply(TOO_LARGE)
            yield data

    if _EVENT_STREAM not in response.headers.get("content-type", ""):
        async with asyncio.timeout(patience):
            body = b"".join([data async for data in bounded()])
        yield body
        return
    stream = httpx.Response(200, headers={"content-type": _EVENT_STREAM}, content=bounded())
    async with contextlib.aclosing(EventSource(stream).aiter_sse()) as events:
        texts = (data async for event in events if (data := event.data.strip()))
        while (text := await _next(texts, patience)) != "[DONE]":
            if text is None:
                raise BrokenReply("the stream ended without [DONE]")
            pending = 0
            yield text
        # The connection can be used again only if the response is read to its very end.
        with contextlib.suppress(TimeoutError, httpx.TransportError):
            await _next(texts, _LAST_BYTES_WAIT)


async def _next(texts: AsyncIterator[str], patience: float) -> str | None:
    async with asyncio.timeout(patience):
        return await anext(texts, None)
