"""Types as people write them: `string`, `int`, `list[str]`, `str | None`."""

import re

from skillway.contract import JsonSchema
from skillway.hints import quoted, suggest

_SPELLINGS = {
    "string": ("str", "text"),
    "integer": ("int",),
    "number": ("float", "double"),
    "boolean": ("bool",),
    "array": ("list",),
    "object": ("dict", "map"),
    "null": ("none",),
    "any": (),
}
_TYPES = {name: kind for kind, others in _SPELLINGS.items() for name in (kind, *others)}
_LONGEST = 200  # Which bounds the recursion.


def schema_of_type(written: str) -> JsonSchema:
    """Raises `ValueError` for what is not a type."""
    name = written.strip().lower()
    if kind := _TYPES.get(name):
        return {} if kind == "any" else {"type": kind}
    if len(name) <= _LONGEST:
        if len(members := _alternatives(name)) > 1:
            return any_of([*map(schema_of_type, members)])
        if match := re.fullmatch(r"(?:list|array)[\[<](.+)[]>]|(.+)\[]", name):
            return {"type": "array", "items": schema_of_type(match[1] or match[2])}
        if match := re.fullmatch(r"dict\[str(?:ing)?,(.+)]", name):
            return {"type": "object", "additionalProperties": schema_of_type(match[1])}
        if match := re.fullmatch(r"optional\[(.+)]", name):
            return any_of([schema_of_type(match[1]), {"type": "null"}])
    raise ValueError(f"{quoted(written)} is not a type. {suggest(name, _SPELLINGS)}")


def any_of(members: list[JsonSchema]) -> JsonSchema:
    kinds = [member.get("type") for member in members if len(member) == 1]
    if len(kinds) == len(members) and all(isinstance(kind, str) for kind in kinds):
        return {"type": list(dict.fromkeys(kinds))}
    return {"anyOf": members}


def _alternatives(name: str) -> list[str]:
    """Split at each `|` outside brackets."""
    members: list[str] = []
    for part in name.split("|"):
        if members and members[-1].count("[") > members[-1].count("]"):
            members[-1] += f"|{part}"
        else:
            members.append(part)
    return members
