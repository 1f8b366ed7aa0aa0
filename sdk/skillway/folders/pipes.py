"""A command's standard input, output and error, each with a bound."""

import asyncio
import contextlib
import os
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import IO

from skillway import secrets, tasks

MAX_LOGGED_BYTES = 64 * 2**10
MAX_LOGGED_LINES = 200
_PIPE_BYTES = 2**20  # The most that a pipe holds.
_TAIL_BYTES = 4096
_SHOWN_CHARACTERS = 400


async def feed_and_wait(child: subprocess.Popen[bytes], payload: bytes) -> int:
    """Give a child its input, and return its exit code. Cancelled, it leaves the child running."""

    def work() -> int:
        assert child.stdin
        with contextlib.suppress(BrokenPipeError), child.stdin:  # It need not read its input.
            child.stdin.write(payload)
        return child.wait()

    # A thread of its own, since the loop's few would all be waiting on slow commands.
    thread = ThreadPoolExecutor(1, "command")
    job = thread.submit(work)
    thread.shutdown(wait=False)
    return await asyncio.shield(asyncio.wrap_future(job))  # Only the job closes the input.


async def read_to_end(pipe: IO[bytes], take: Callable[[bytes], None], ended: asyncio.Event) -> None:
    """Once its writer has `ended`, only what is there: an escaped child may keep the pipe open."""
    loop, descriptor = asyncio.get_running_loop(), pipe.fileno()
    readable = asyncio.Event()

    def read_some() -> bool:
        with contextlib.suppress(BlockingIOError):
            take(chunk := os.read(descriptor, _PIPE_BYTES))
            return bool(chunk)
        return True

    async def read_as_it_comes() -> None:
        while await readable.wait() and read_some():
            readable.clear()

    os.set_blocking(descriptor, False)
    loop.add_reader(descriptor, readable.set)
    try:
        await tasks.first_of(read_as_it_comes(), ended.wait())
        read_some()
    finally:
        loop.remove_reader(descriptor)


class ErrorLog:
    """Logs the start of a command's standard error, a line at a time, and keeps its end."""

    def __init__(self, log: Callable[[str], object]) -> None:
        self._log = log
        self._unfinished_line = b""
        self._tail = b""
        self._bytes = 0
        self._lines = 0

    @property
    def last_words(self) -> str:
        text = secrets.redact(self._tail.decode(errors="replace")).strip()
        return text if len(text) <= _SHOWN_CHARACTERS else "…" + text[-_SHOWN_CHARACTERS:]

    def take(self, chunk: bytes) -> None:
        self._tail = (self._tail + chunk)[-_TAIL_BYTES:]
        if (room := MAX_LOGGED_BYTES - self._bytes) > 0:
            *lines, self._unfinished_line = (self._unfinished_line + chunk[:room]).split(b"\n")
            for line in lines:
                self._write(line)
        self._bytes += len(chunk)

    def close(self) -> None:
        self._write(self._unfinished_line)
        if self._bytes > MAX_LOGGED_BYTES or self._lines > MAX_LOGGED_LINES:
            self._log(f"the rest of its {self._bytes:,} bytes of standard error is not logged")

    def _write(self, line: bytes) -> None:
        if text := line.decode(errors="replace").rstrip():
            self._lines += 1
            if self._lines <= MAX_LOGGED_LINES:
                self._log(text)
