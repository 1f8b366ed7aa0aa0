"""Words for error messages that help someone correct a name or a value."""

import difflib
import json
import re
from collections.abc import Iterable
from typing import Any

# JSON Schema keywords that do not change which values fit.
ANNOTATIONS = {"$defs", "$schema", "$comment", "title", "description", "default", "examples"}
ANNOTATIONS |= {"deprecated", "readOnly", "writeOnly"}

# Also what ends a line or reorders one, and the halves of characters, which UTF-8 cannot carry.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Spell out control characters, in the way that JSON does, so no terminal obeys them."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def quoted(text: str, limit: int = 80) -> str:
    """Show text that came from outside: escaped, and cut to a readable length."""
    return repr(text if len(text) <= limit else text[:limit] + "…")


def suggest(wanted: str, known: Iterable[str], *, most: int = 12) -> str:
    """A sentence that offers the near names, or else lists the known ones."""
    names = sorted(known)
    # An abbreviation, such as "desc", is too short for difflib to find near its word.
    spelt_out = [name for name in names if len(wanted) > 2 and name.startswith(wanted)]
    if near := spelt_out[:3] or difflib.get_close_matches(wanted[:80], names, n=3):
        return f"Did you mean {' or '.join(map(repr, near))}?"
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return f"Known: {', '.join(names[:most]) or 'none'}{more}."


def field_path(steps: Iterable[str | int]) -> str:
    """Spell a place in a JSON value, such as `items[2].name`."""
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in steps)
    return path.removeprefix(".")


def sketch(schema: Any) -> str:
    """A JSON Schema in a few words, such as `list of string or null`."""
    if not isinstance(schema, dict):
        return "anything" if schema else "nothing"
    facts = {key: value for key, value in schema.items() if key not in ANNOTATIONS}
    if members := facts.get("anyOf") or facts.get("oneOf"):
        return " or ".join(map(sketch, members))
    if "$ref" in facts:
        return str(facts["$ref"].rpartition("/")[2])
    kind = facts.pop("type", "anything")
    kind = " or ".join(kind) if isinstance(kind, list) else kind
    if "enum" in facts:
        kind = "one of " + json.dumps(facts.pop("enum"), ensure_ascii=False)
    elif "items" in facts:
        kind = f"list of {sketch(facts.pop('items'))}"
    limits = [f"{key} {json.dumps(value, ensure_ascii=False)}" for key, value in facts.items()]
    text = f"{kind} ({', '.join(limits)})" if limits and kind != "object" else str(kind)
    return text if len(text) <= 120 else text[:120] + "…"
