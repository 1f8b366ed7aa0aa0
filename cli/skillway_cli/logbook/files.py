"""The log's files: for each service, a series of segments of JSON lines.

A segment has one writer and is never renamed, so a reader needs only an offset for each.
"""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from skillway.logs import records
from skillway.logs.records import Record

FOLDER = "logs"
_SLICES = 16  # Of the whole allowance. It grows, and is cut back, by one at a time.
_MOST_FILES = 1024


def segments(folder: Path) -> dict[str, list[Path]]:
    """By service, the oldest first."""
    found: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("*.[0-9]*.jsonl")):
        found.setdefault(path.name.partition(".")[0], []).append(path)
    return found


class Writer:
    def __init__(self, folder: Path, max_size: int) -> None:
        self._folder = folder
        self._max_size = max_size
        self._slice = max_size // _SLICES
        self._newest: dict[str, Path] = {}
        self._room = 0  # Until the next pruning.

    def write(self, record: Record) -> None:
        """Raises `OSError`."""
        line = f"{records.as_json(record)}\n".encode()
        if len(line) > self._room:
            self._room = max(self._slice, len(line))
            self._prune(self._max_size - self._room)
        self._room -= len(line)
        service = re.sub(r"[^\w-]", "_", str(record["service"]), flags=re.ASCII)[:63]
        path = self._newest.pop(service, None)
        if not (path and path.exists()):
            self._folder.mkdir(mode=0o700, exist_ok=True)
            path = self._folder / f"{service}.{time.time_ns()}.jsonl"
        with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(line)
            is_full = file.tell() >= self._slice
        if not is_full:  # Nor has a write failed, which may have left half a line.
            self._newest[service] = path

    def _prune(self, allowed: int) -> None:
        """The service with most loses its oldest, so a flood from one spares the others' logs."""
        least = self._max_size // _MOST_FILES
        sizes = [
            {path: max(_size(path), least) for path in paths}
            for paths in segments(self._folder).values()
        ]
        total = sum(sum(each.values()) for each in sizes)
        while total > max(allowed, 0):
            largest = max(sizes, key=lambda each: sum(each.values()))
            total -= largest.pop(oldest := next(iter(largest)))
            oldest.unlink(missing_ok=True)


class Reader:
    def __init__(self, folder: Path, service: str | None) -> None:
        self._folder = folder
        self._service = service
        self._offsets: dict[Path, int] = {}

    def new_lines(self) -> Iterator[bytes]:
        """The whole lines that have been written since it was last asked."""
        found = segments(self._folder)
        paths = [path for name in found if self._service in (None, name) for path in found[name]]
        self._offsets = {path: self._offsets.get(path, 0) for path in paths}
        for path, offset in self._offsets.items():
            if _size(path) > offset:
                with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
                    file.seek(offset)
                    whole, newline, _ = file.read().rpartition(b"\n")
                    self._offsets[path] += len(whole) + len(newline)
                    yield from whole.splitlines()


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
