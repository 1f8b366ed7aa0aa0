"""Writes to a terminal or pipe that may be slow, or stopped, without waiting for it."""

import queue
import threading
from collections.abc import Callable

from skillway.logs.sinks import write_line

STDOUT, STDERR = 1, 2
_MAX_BACKLOG = 4 * 2**20
_LAST_WAIT = 2.0


class Screen:
    """Once it is too far behind, it skips lines until it has caught up, and says how many."""

    def __init__(self, describe_gap: Callable[[int], str]) -> None:
        self._describe_gap = describe_gap
        self._queue: queue.SimpleQueue[tuple[int, str] | None] = queue.SimpleQueue()
        self._lock = threading.RLock()
        self._backlog = 0
        self._skipped = 0
        self._thread = threading.Thread(target=self._write, name="screen", daemon=True)
        self._thread.start()

    def show(self, text: str, descriptor: int = STDERR, *, may_skip: bool = True) -> None:
        with self._lock:
            if may_skip and (self._skipped or self._backlog > _MAX_BACKLOG):
                self._skipped += 1
            else:
                self._backlog += len(text)
                self._queue.put((descriptor, text))

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(_LAST_WAIT)

    def _write(self) -> None:
        while item := self._queue.get():
            write_line(*item)
            skipped = 0
            with self._lock:
                self._backlog -= len(item[1])
                if not self._backlog:
                    skipped, self._skipped = self._skipped, 0
            if skipped:
                write_line(STDERR, self._describe_gap(skipped))
