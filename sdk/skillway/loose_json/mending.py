"""Finds JSON in prose, and mends what has only one meaning.

Each key and value is respelled, and none is added or dropped. json-repair cannot promise that: it
closes what was cut off, reads `007` as 7, and trims the newline from the end of a string.
"""

import contextlib
import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from skillway.errors import SkillError
from skillway.hints import quoted
from skillway.loose_json.strict import MAX_NESTING, invalid, read_strictly

_BRACKET = re.compile(r"[][{}]")
_TOKEN = re.compile(
    r"""
    (?P<comment> //[^\n]* | /\*.*?(?:\*/|\Z) )
    | "(?:[^"\\]|\\.)*+" | '(?:[^'\\]|\\.)*+'
    | (?P<unclosed> ["'] )
    | [^][{}:,\s"/]+
    | \S
    """,
    re.VERBOSE | re.DOTALL,
)
_MEMBER = re.compile(r""",\s*["'][\w$. -]{1,64}["']\s*:""")
_BARE_KEY = re.compile(r"[\w$.-]+")
_IN_STRING = re.compile(r'\\.|["\0-\x1f]')
_ESCAPED = {"\\'": "'", '"': '\\"'} | {chr(code): f"\\u{code:04x}" for code in range(32)}
_FROM_PYTHON = {"True": "true", "False": "false", "None": "null"}


def read_loosely(text: str) -> tuple[Any, list[str]]:
    """The one object or array in `text`, and what had to be done to read it."""
    spans = list(_bracketed(text))
    # Prose has square brackets of its own, as in "see [1]".
    match [span for span in spans if "{" in span] or spans:
        case []:
            raise invalid("it holds no object or array")
        case [span]:
            repairs = [] if span == text.strip() else ["Left out the text around the JSON."]
        case several:
            raise invalid(f"it holds {len(several)} objects or arrays, not one")
    if any(_MEMBER.search(outside) for outside in text.split(span, 1)):
        raise invalid("a key stands outside its brackets")
    with contextlib.suppress(json.JSONDecodeError):
        return read_strictly(span), repairs
    pieces, notes = zip(*_mended(span), strict=True)
    try:
        return read_strictly(" ".join(pieces)), repairs + sorted(set(notes) - {""})
    except json.JSONDecodeError as error:
        near = quoted(error.doc[max(0, error.pos - 30) : error.pos + 30])
        raise invalid(f"mending {near} would be a guess ({error.msg})") from None


def _bracketed(text: str) -> Iterator[str]:
    end = 0
    while opening := _BRACKET.search(text, end):
        if opening[0] in "]}":
            raise invalid(f"its {opening[0]} at character {opening.end()} closes nothing")
        end = _end_of(text, opening.start())
        yield text[opening.start() : end]


def _end_of(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token.lastgroup == "unclosed":
            break
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if depth > MAX_NESTING:
            raise invalid(f"it nests deeper than {MAX_NESTING} levels")
        if depth == 0:
            return token.end()
    raise SkillError(
        "TRUNCATED",
        "The JSON is cut off: a bracket or quote is never closed. Send the whole of it.",
    )


def _mended(text: str) -> Iterator[tuple[str, str]]:
    """Each token in JSON's spelling, with a note if that differs."""
    tokens = [token[0] for token in _TOKEN.finditer(text) if token.lastgroup != "comment"]
    if any(token.lastgroup == "comment" for token in _TOKEN.finditer(text)):
        yield "", "Removed comments."
    previous = ""
    for token, following in pairwise([*tokens, ""]):
        if following == ":" and previous not in ("{", ","):
            yield ",", "Added a missing comma before a key."
        if token == "," and following in ("]", "}") and previous not in ("[", "{"):
            yield "", "Removed a trailing comma."
        elif token[0] in "\"'":
            inner = _IN_STRING.sub(lambda found: _ESCAPED.get(found[0], found[0]), token[1:-1])
            yield f'"{inner}"', "" if f'"{inner}"' == token else "Mended a string's quoting."
        elif following == ":" and _BARE_KEY.fullmatch(token):
            yield f'"{token}"', "Quoted a key."
        elif token in _FROM_PYTHON:
            yield _FROM_PYTHON[token], "Read Python's True, False or None."
        else:
            yield token, ""
        previous = token
