"""Runs an MCP server, and talks to it on its standard input and output.

The SDK's own way adds to the environment, and leaves the server running if the router is killed.
"""

import asyncio
import contextlib
import json
import socket
import subprocess
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import anyio
import structlog
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage

from skillway import secrets, tasks
from skillway.environment import minimal_environment
from skillway.errors import SetupError
from skillway.hints import quoted
from skillway.processes import Nursery, describe_ending
from skillway_router.config.mcp import McpServer

GRACE = 1.0
_POLL_INTERVAL = 0.2

log = structlog.get_logger()


@contextlib.asynccontextmanager
async def launched(
    server: McpServer,
    folder: Path,
    nursery: Nursery,
    address: str,
    limit: int,
    on_end: Callable[[str], None],
) -> AsyncIterator[Any]:
    """The SDK's streams. `on_end` is told why, if the server stops talking meanwhile."""
    assert server.command
    async with contextlib.AsyncExitStack() as stack:
        with contextlib.ExitStack() as handed_over:
            theirs, readers, writers = [], [], []
            for _ in range(3):
                near, far = socket.socketpair()
                theirs.append(handed_over.enter_context(far))
                reader, writer = await asyncio.open_connection(sock=near, limit=limit)
                stack.callback(writer.transport.abort)
                readers.append(reader)
                writers.append(writer)
            try:
                child = nursery.spawn(
                    server.command,
                    cwd=folder,
                    env=minimal_environment(server.env, traced=False),
                    **dict(zip(("stdin", "stdout", "stderr"), theirs, strict=True)),
                )
            except OSError as error:
                raise SetupError(
                    f"{quoted(server.command[0])} cannot be run: {error.strerror}. "
                    "Check its `command`"
                ) from None
        stack.callback(nursery.kill, child)
        stack.push_async_callback(_ask_to_exit, child, writers[0])
        deliver, incoming = anyio.create_memory_object_stream[SessionMessage](0)
        outgoing, to_write = anyio.create_memory_object_stream[SessionMessage](0)
        for stream in (deliver, incoming, outgoing, to_write):
            stack.enter_context(stream)
        process = _Process(child, address)

        async def talk() -> None:
            with deliver, to_write:
                try:
                    await tasks.first_of(
                        process.read(readers[1], deliver),
                        process.write(writers[0], to_write),
                        process.outlive(),
                    )
                    on_end(await process.ending())
                except ValueError:
                    on_end(f"it sent a message of over {limit:,} bytes. See limits.max_payload")

        async with tasks.background(talk(), process.log_errors(readers[2])):
            yield incoming, outgoing


async def _ask_to_exit(child: subprocess.Popen[bytes], stdin: asyncio.StreamWriter) -> None:
    """In the order that MCP gives: close its input, then SIGTERM."""
    for ask in (stdin.transport.abort, child.terminate):
        ask()
        await tasks.until(lambda: child.poll() is not None, GRACE)


def _failure_for(line: bytes) -> types.JSONRPCError | None:
    """For a broken answer that still names its request, which would otherwise wait in vain."""
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(line):
            case {"id": str() | int() as number, "result": _}:
                error = types.ErrorData(
                    code=types.INTERNAL_ERROR, message="its answer is not valid MCP"
                )
                return types.JSONRPCError(jsonrpc="2.0", id=number, error=error)
    return None


class _Process:
    def __init__(self, child: subprocess.Popen[bytes], address: str) -> None:
        self._child = child
        self._address = address
        self._last_words = ""

    async def read(
        self, stdout: asyncio.StreamReader, messages: MemoryObjectSendStream[SessionMessage]
    ) -> None:
        """Raises `ValueError` for a line that is too long."""
        with contextlib.suppress(ConnectionError, anyio.BrokenResourceError):
            while line := await stdout.readline():
                try:
                    message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                except ValueError:
                    log.warning("ignoring a line of output that is not MCP", address=self._address)
                    if failure := _failure_for(line):
                        await messages.send(SessionMessage(failure))
                else:
                    await messages.send(SessionMessage(message))

    async def write(
        self, stdin: asyncio.StreamWriter, messages: MemoryObjectReceiveStream[SessionMessage]
    ) -> None:
        with contextlib.suppress(ConnectionError):
            async for each in messages:
                if stdin.is_closing():
                    return
                line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
                stdin.write(line.encode() + b"\n")
                await stdin.drain()

    async def log_errors(self, stderr: asyncio.StreamReader) -> None:
        """Through the log, which hides secrets."""
        with contextlib.suppress(ConnectionError):
            while not stderr.at_eof():
                with contextlib.suppress(ValueError):  # A line that is too long is dropped.
                    if line := (await stderr.readline()).decode(errors="replace").rstrip():
                        self._last_words = secrets.redact(line)[:2000]
                        log.info(self._last_words, address=self._address)

    async def outlive(self) -> None:
        """Its output may stay open after it has ended, in a child of its own."""
        while self._child.poll() is None:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_INTERVAL)
        await asyncio.sleep(_POLL_INTERVAL)  # For its last answers to be read.

    async def ending(self) -> str:
        await tasks.until(lambda: self._child.poll() is not None, _POLL_INTERVAL)
        code = self._child.returncode
        how = "closed its output" if code is None else describe_ending(code)
        words = f", after saying {quoted(self._last_words, 200)}" if self._last_words else ""
        return f"its process {how}{words}"
