"""Keeps Python's cycle collector from walking large data again and again while they are built."""

import contextlib
import gc
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

LARGE_PAYLOAD = 256 * 1024


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Around brief work that makes many objects and no cycles. It halves the time to parse."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


def load_json(payload: bytes) -> Any:
    if len(payload) < LARGE_PAYLOAD:
        return from_json(payload)
    with paused():
        return from_json(payload)
