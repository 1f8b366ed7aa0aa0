"""Large tool results. The model sees a preview and a reference, which it can pass to a tool."""

import hashlib
import re
from typing import Any

from pydantic_core import to_json

from skillway.chat import Tool
from skillway.contract import JsonSchema
from skillway.hints import quoted, suggest
from skillway_agents.loop.history import History

PREFIX = "@result-"
READER = Tool(
    name="_read_result",  # Which no service can be called.
    description="Read a part of a stored result.",
    parameters={
        "type": "object",
        "properties": {
            "reference": {"type": "string"},
            "offset": {"type": "integer", "description": "The character to start at."},
        },
        "required": ["reference"],
    },
)

_REFERENCE = re.compile(rf"({PREFIX}[0-9a-f]{{10}})((?:[.\[].*)?)", re.DOTALL)
_AS_REFERENCE = {"type": "string", "description": f"A reference, such as {PREFIX}0123456789.rows"}
_MOST_FIELDS = 20


class Results:
    def __init__(self, max_chars: int, history: History | None) -> None:
        self.max_chars = max_chars
        self.in_play = False
        self._history = history
        self._stored: dict[str, Any] = {}

    async def shown(self, output: Any) -> str:
        """What the model is shown of a tool's output."""
        encoded = to_json(output)
        if len(text := encoded.decode()) <= self.max_chars:
            return text
        # By its content, so that a run which is resumed or replayed gives it the same name.
        name = PREFIX + hashlib.sha256(encoded).hexdigest()[:10]
        self._stored[name], self.in_play = output, True
        if self._history:
            await self._history.keep(name, output)
        fields = list(output.items())[:_MOST_FIELDS] if isinstance(output, dict) else []
        return to_json(
            {
                "stored_as": name,
                "characters": len(text),
                "fields": {key[:60]: _sketch(value) for key, value in fields},
                "preview": text[: self.max_chars // 4],
                "note": f"Too long to show. To give it to a tool, pass '{name}' or '{name}.FIELD' "
                f"as an argument's whole value. To read it, call {READER['name']}.",
            }
        ).decode()

    async def reshown(self, seen: Any) -> str:
        """What `shown` gave, once `max_chars` has fallen."""
        name = seen.get("stored_as") if isinstance(seen, dict) else None
        return await self.shown(self._stored.get(name, seen) if isinstance(name, str) else seen)

    async def resolved(self, value: Any) -> Any:
        """With each reference replaced. Raises `ValueError`, in words for the model."""
        if isinstance(value, dict):
            return {key: await self.resolved(each) for key, each in value.items()}
        if isinstance(value, list):
            return [await self.resolved(each) for each in value]
        if not (isinstance(value, str) and (reference := _REFERENCE.fullmatch(value))):
            return value
        name, path = reference.groups()
        if name not in self._stored and self._history:
            self._stored[name] = await self._history.fetch(name)
        if (found := self._stored.get(name)) is None:
            raise ValueError(f"there is no stored result {name}")
        for step in re.findall(r"[^.\[\]]+", path):
            found = _member(found, step)
        return found

    def page(self, arguments: dict[str, Any]) -> str:
        """The reader's answer, to arguments that have been `resolved`."""
        value, offset = arguments.get("reference"), arguments.get("offset", 0)
        if value is None or not isinstance(offset, int) or offset < 0:
            raise ValueError("give a `reference`, and an `offset` of 0 or more")
        text = value if isinstance(value, str) else to_json(value).decode()
        end = offset + self.max_chars
        more = (
            f"\n[{len(text) - end} more characters, from offset {end}]" if end < len(text) else ""
        )
        return text[offset:end] + more


def accepting_references(schema: JsonSchema) -> JsonSchema:
    """Some servers hold a model to a tool's schema, and it could not write text for a list."""
    fields = {
        name: field if _is_any_text(field) else {"anyOf": [field, _AS_REFERENCE]}
        for name, field in schema.get("properties", {}).items()
    }
    return {**schema, "properties": fields}


def _is_any_text(field: Any) -> bool:
    return not isinstance(field, dict) or field.get("type") == "string"


def _member(value: Any, step: str) -> Any:
    if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
        return value[int(step)]
    if isinstance(value, dict) and step in value:
        return value[step]
    hint = suggest(step, value) if isinstance(value, dict) else f"It is {_sketch(value)}."
    raise ValueError(f"the stored result has no part {quoted(step)}. {hint.rstrip('.')}")


def _sketch(value: Any) -> str:
    if isinstance(value, list | dict):
        return f"{'a list' if isinstance(value, list) else 'an object'} of {len(value)}"
    if isinstance(value, str) and len(value) > 60:
        return f"text of {len(value)} characters"
    return to_json(value).decode()
