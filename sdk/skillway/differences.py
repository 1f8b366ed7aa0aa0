"""Compares two JSON values."""

from collections.abc import Iterator
from typing import Any

Steps = tuple[str | int, ...]


def compare(one: Any, other: Any, steps: Steps = ()) -> Iterator[tuple[Steps, Any, Any]]:
    """Each place where they differ, and what each has there, which is `...` if nothing."""
    if isinstance(one, dict) and isinstance(other, dict):
        for key in one | other:
            yield from compare(one.get(key, ...), other.get(key, ...), (*steps, key))
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for index, (left, right) in enumerate(zip(one, other, strict=True)):
            yield from compare(left, right, (*steps, index))
    elif one != other or isinstance(one, bool) != isinstance(other, bool):
        yield steps, one, other
