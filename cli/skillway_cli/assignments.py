"""JSON as it is typed on a command line."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from skillway.errors import SetupError
from skillway.hints import quoted


def parse_assignments(words: Iterable[str]) -> dict[str, Any]:
    """Merge `{"a": 1}`, `@file.json`, `-`, `name=text`, `name:=JSON` and `name@file` words."""
    fields: dict[str, Any] = {}
    for word in words:
        name, mark, value = _split(word)
        if not name:
            whole = _json(_read(value) if mark else value, word)
            if not isinstance(whole, dict):
                raise SetupError(f'{quoted(word)} must be a JSON object, such as {{"text": "hi"}}.')
            fields |= whole
        elif mark == "@":
            fields[name] = read_text(value)
        else:
            fields[name] = _json(value, word) if mark == ":=" else value
    return fields


def _split(word: str) -> tuple[str, str, str]:
    if word == "-":
        return "", "@", "-"
    if word.lstrip().startswith(("{", "[")):
        return "", "", word
    marks = [(word.index(mark), mark) for mark in (":=", "=", "@") if mark in word]
    if not marks or (min(marks)[0] == 0 and word[0] != "@"):
        raise SetupError(
            f"{quoted(word)} is not an input. Write name=text, name:=JSON or a JSON object."
        )
    return word.partition(min(marks)[1])


def _read(path: str) -> bytes:
    try:
        return sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror}.") from error


def read_text(path: str) -> str:
    try:
        return _read(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SetupError(
            f"{path} is not UTF-8 (at byte {error.start}). Save it as UTF-8."
        ) from error


def _json(text: str | bytes, word: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise SetupError(f"{quoted(word)} nests far deeper than limits.max_json_nesting.") from None
    except ValueError as error:
        raise SetupError(f"{quoted(word)} is not valid JSON: {error}.") from error
