"""Reads JSON as models write it: fenced, wrapped in talk, or nearly right. Never half of it."""

import json
from typing import Any

from skillway.errors import SkillError
from skillway.loose_json.mending import read_loosely
from skillway.loose_json.strict import read_strictly


def read_object(text: str) -> dict[str, Any]:
    """Raises `ValueError`, whose message is a sentence that says what is wrong."""
    try:
        try:
            value = read_strictly(text)
        except json.JSONDecodeError:
            value, _ = read_loosely(text)
            if not text.rstrip().removesuffix("```").rstrip().endswith(("}", "]")):
                raise ValueError("Nothing may follow the JSON object.") from None  # As "but don't".
    except SkillError as error:
        raise ValueError(error.message) from None
    if isinstance(value, str) and value.lstrip().startswith("{"):  # Encoded twice.
        return read_object(value)
    if not isinstance(value, dict):
        raise ValueError("It must be one JSON object.")
    return value
