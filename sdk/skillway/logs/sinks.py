"""Where this process's records go. Any thread may emit, and the sink sees one at a time."""

import contextlib
import os
import select
import sys
import threading
from collections.abc import Callable, Iterator
from typing import IO

from skillway.logs.records import Record, format_for

Sink = Callable[[Record], None]

lock = threading.RLock()
# Or a skill that forks could leave its child a lock that nobody will release.
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)

_sinks: list[Sink] = []


def emit(record: Record) -> None:
    with lock:
        (_sinks[-1] if _sinks else to_stream(sys.stderr))(record)


@contextlib.contextmanager
def using(sink: Sink) -> Iterator[None]:
    _sinks.append(sink)
    try:
        yield
    finally:
        with lock:
            _sinks.remove(sink)


def to_stream(stream: IO[str]) -> Sink:
    render, descriptor = format_for(stream), stream.fileno()
    return lambda record: write_line(descriptor, render(record))


def write_line(descriptor: int, text: str) -> None:
    """Unbuffered, so that a crash loses nothing. A reader that has gone must not fail a call."""
    rest = memoryview(f"{text}\n".encode())
    with contextlib.suppress(OSError):
        while rest:
            try:
                rest = rest[os.write(descriptor, rest) :]
            except BlockingIOError:  # Any process that shares a pipe can make it non-blocking.
                select.select([], [descriptor], [])
