"""Reads JSON, and refuses what Python would read with a loss or the mesh could not carry."""

import json
import math
from typing import Any

from skillway.errors import SkillError
from skillway.hints import quoted
from skillway.schema import DEFAULT_MAX_NESTING, Mismatch, parse

MAX_NESTING = DEFAULT_MAX_NESTING - 4  # Leaves room to pass the value on inside another.


def read_strictly(text: str) -> Any:
    """Raises `json.JSONDecodeError` for bad syntax, and `SkillError` for what is past repair."""
    try:
        value = json.loads(
            text, object_pairs_hook=_object, parse_float=_float, parse_constant=_float
        )
        parse(text.encode(), MAX_NESTING)
    except json.JSONDecodeError:
        raise
    except (Mismatch, RecursionError, ValueError):
        raise invalid(
            f"it nests deeper than {MAX_NESTING} levels, or holds half of a surrogate pair or a "
            "number of thousands of digits"
        ) from None
    return value


def invalid(cause: str) -> SkillError:
    return SkillError("INVALID_JSON", f"The text cannot be read as JSON: {cause}. Correct that.")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise invalid(f"the key {quoted(key)} appears twice in one object")
        members[key] = value
    return members


def _float(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise invalid(f"{quoted(text)} is not a finite number")
    return number
