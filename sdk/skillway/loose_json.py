"""Reads JSON as models write it: fenced, wrapped in talk, or nearly right. Never half of it."""

import re
from typing import Any

import json_repair
from pydantic_core import from_json

LONGEST_REPAIR = 50_000  # Repair is slow, and holds up the event loop.

_FENCED = re.compile(r"```[\w-]*\s*([\[{].*)```", re.DOTALL)
_STRING = r"""(?<!\w)("(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+')"""
_TOKEN = re.compile(rf"""{_STRING}|[\[\]{{}}"]""", re.DOTALL)


def read_object(text: str) -> dict[str, Any]:
    """Raises `ValueError`, whose message is a clause that says what is wrong."""
    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        value = _repair(text, str(error))
    if isinstance(value, str) and value.lstrip().startswith("{"):  # Encoded twice.
        return read_object(value)
    if not isinstance(value, dict):
        raise ValueError("it must be one JSON object")
    return value


def _repair(text: str, complaint: str) -> Any:
    body = fenced[1] if (fenced := _FENCED.search(text)) else text
    if (start := body.find("{")) < 0 or "[" in body[:start]:
        raise ValueError("it must be one JSON object")
    if (end := _end_of_object(body, start)) is None:
        raise ValueError("it ends before its last bracket or quotation mark is closed")
    if "{" in body[end:] or "}" in body[end:]:
        raise ValueError("it must be one JSON object")
    try:
        return from_json(body[start:end], allow_inf_nan=False)
    except ValueError:
        if end - start > LONGEST_REPAIR:
            raise ValueError(f"it is not JSON ({complaint})") from None
    try:
        return json_repair.loads(body[start:end], skip_json_loads=True, strict=True)
    except (ValueError, RecursionError):
        raise ValueError(f"it is not JSON ({complaint})") from None


def _end_of_object(text: str, start: int) -> int | None:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token[0] == '"':
            return None
        depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
        if not depth:
            return token.end()
    return None
