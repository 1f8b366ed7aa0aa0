"""Turns what is printed into records."""

import codecs
import contextlib
import io
import math
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from skillway import secrets
from skillway.logs import records, sinks
from skillway.logs.records import LONGEST_TEXT, Record

PATIENCE = 0.5  # For the end of a line.
_MOST_RECORDS = 200  # From one piece. Beyond it, lines share records, so a flood stays cheap.

TakePiece = Callable[[str, Record], None]


@dataclass
class _Unfinished:
    origin: Record
    text: str = ""
    is_old: bool = False


class Lines:
    """Joins pieces into lines, apart for each stream and run. Prints are logged at any level."""

    def __init__(self, service: str, redact: Callable[[str], str] = secrets.redact) -> None:
        self.service = service
        self._redact = redact
        self._unfinished: dict[object, _Unfinished] = {}
        self._timer: threading.Timer | None = None

    def add(self, piece: str, origin: Record) -> None:
        """`origin` has the `stream`, the `timestamp` and any run."""
        with sinks.lock:
            key = origin["stream"], origin.get("run_id")
            held = self._unfinished.pop(key, None) or _Unfinished(origin)
            held.text += piece
            if "\n" in piece or len(held.text) > 2 * LONGEST_TEXT:
                # The end stays behind, so that a secret which has only begun is masked when whole.
                text = self._redact(held.text)
                cut = max(text.rfind("\n") + 1, len(text) - LONGEST_TEXT)
                self._emit(text[:cut], held.origin)
                held = _Unfinished(origin, text[cut:])
            if held.text:
                self._unfinished[key] = held
                if not (self._timer and self._timer.is_alive()):
                    self._look_later()

    def flush(self, *, only_old: bool = False) -> None:
        with sinks.lock:
            for key, held in list(self._unfinished.items()):
                if held.is_old or not only_old:
                    del self._unfinished[key]
                    self._emit(self._redact(held.text), held.origin)
                held.is_old = True
            self._timer = None
            if self._unfinished:
                self._look_later()

    def _look_later(self) -> None:
        self._timer = threading.Timer(PATIENCE, self.flush, kwargs={"only_old": True})
        self._timer.daemon = True
        self._timer.start()

    def _emit(self, text: str, origin: Record) -> None:
        lines = [line for each in text.split("\n") if (line := each.rstrip())]
        step = math.ceil(len(lines) / _MOST_RECORDS) or 1
        for first in range(0, len(lines), step):
            for event in in_pieces("\n".join(lines[first : first + step])):
                sinks.emit({"event": event, "level": "info", "service": self.service, **origin})


def in_pieces(text: str) -> Iterator[str]:
    return (text[start : start + LONGEST_TEXT] for start in range(0, len(text), LONGEST_TEXT))


def new_decoder() -> Callable[[bytes], str]:
    """For bytes that may stop in the middle of a character, or not be text at all."""
    return codecs.getincrementaldecoder("utf-8")("backslashreplace").decode


class _Tap(io.RawIOBase):
    def __init__(self, stream: str, descriptor: int, take: TakePiece) -> None:
        self.name = f"<{stream}>"
        self._stream = stream
        self._descriptor = descriptor
        self._take = take
        self._decode = new_decoder()

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def close(self) -> None:
        """Code that wraps `sys.stdout.buffer` anew closes it by accident."""

    def write(self, data: Any) -> int:
        origin = {"stream": self._stream, **records.moment()}
        for piece in in_pieces(self._decode(data := bytes(data))):
            self._take(piece, origin)
        return len(data)


@contextlib.contextmanager
def captured(take: TakePiece) -> Iterator[None]:
    """Hand over what Python writes to standard output and error, as it is written."""

    def tapped(stream: str, descriptor: int) -> io.TextIOWrapper:
        tap = _Tap(stream, descriptor, take)
        return io.TextIOWrapper(tap, "utf-8", "backslashreplace", write_through=True)

    sys.stdout.flush()
    with (
        contextlib.redirect_stdout(tapped("stdout", 1)),
        contextlib.redirect_stderr(tapped("stderr", 2)),
    ):
        yield


@contextlib.contextmanager
def logged(service: str, sink: sinks.Sink) -> Iterator[Lines]:
    """Send this process's records and prints to `sink`."""
    lines = Lines(service)
    with sinks.using(sink), captured(lines.add):
        try:
            yield lines
        finally:
            lines.flush()
