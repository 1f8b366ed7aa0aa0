"""Writes a request in a provider's dialect."""

import re
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json, to_json

from skillway import SkillError
from skillway.chat import Message, Tool, ToolCall
from skillway.contract import JsonSchema
from skillway.hints import quoted, suggest
from skillway_skills.llm.failures import BAD_REQUEST
from skillway_skills.llm.providers import Effort, Provider
from skillway_skills.llm.references import inlined
from skillway_skills.llm.settings import Settings

_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    tools: list[Tool]
    tool_choice: str
    json_schema: JsonSchema | None
    max_tokens: int | None
    temperature: float | None
    reasoning: Effort | None

    def body(self, settings: Settings) -> dict[str, Any]:
        dialect, tools = settings.dialect, self._offered_tools()
        is_forced = bool(tools) and self.tool_choice != "auto"
        fields = {
            "model": settings.model,
            "messages": _written(self._briefed(dialect), dialect, has_tools=bool(tools)),
            "tools": [_tool(each, dialect) for each in tools] or None,
            "tool_choice": "required" if is_forced else None,
            "response_format": self._response_format(dialect),
            dialect.limit_field: self.max_tokens or settings.max_tokens,
            "temperature": self.temperature,
            "stream": settings.stream,
            "stream_options": {"include_usage": True} if settings.stream else None,
        }
        effort = self.reasoning or settings.reasoning
        if (is_forced and not dialect.reasons_when_forced) or (
            tools and not effort and settings.model.startswith(dialect.plain_with_tools)
        ):
            effort = "none"
        fields |= dialect.without_reasoning if effort == "none" else {"reasoning_effort": effort}
        given = {name: value for name, value in fields.items() if value is not None}
        return settings.extra_body | given

    def _offered_tools(self) -> list[Tool]:
        """Some servers ignore a choice of one tool or of none, so they are shown no others."""
        by_name = {tool["name"]: tool for tool in self.tools}
        if len(by_name) < len(self.tools):
            raise SkillError(BAD_REQUEST, "Two tools have the same name. Rename one.")
        if odd := [name for name in by_name if name != _portable(name)]:
            rule = "Use 1 to 64 letters, digits, '_' or '-'."
            raise SkillError(BAD_REQUEST, f"{quoted(odd[0])} cannot name a tool. {rule}")
        match self.tool_choice:
            case "none":
                return []
            case "auto" | "required":
                return self.tools
            case name if name in by_name:
                return [by_name[name]]
            case name:
                hint = suggest(name, by_name)
                raise SkillError(BAD_REQUEST, f"tool_choice {quoted(name)} is no tool. {hint}")

    def _response_format(self, dialect: Provider) -> dict[str, Any] | None:
        if self.json_schema is None:
            return None
        if not dialect.takes_json_schema:
            return {"type": "json_object"}
        return {"type": "json_schema", "json_schema": {"name": "reply", "schema": self.json_schema}}

    def _briefed(self, dialect: Provider) -> list[Message]:
        """A provider that takes no schema must be told it, and must see the word "JSON"."""
        if self.json_schema is None or dialect.takes_json_schema:
            return self.messages
        schema, (first, *rest) = to_json(self.json_schema).decode(), self.messages
        if schema in first["content"] and "json" in first["content"].lower():
            return self.messages
        brief = f"Answer with a JSON object that fits this schema: {schema}"
        if first["role"] == "system":
            return [{"role": "system", "content": f"{first['content']}\n\n{brief}"}, *rest]
        return [{"role": "system", "content": brief}, first, *rest]


def _written(messages: list[Message], dialect: Provider, *, has_tools: bool) -> list[Any]:
    turn_start = max((at for at, each in enumerate(messages) if each["role"] == "user"), default=0)
    written = []
    for at, message in enumerate(messages):
        fields: dict[str, Any] = {"role": message["role"], "content": message["content"]}
        if "tool_call_id" in message:
            fields["tool_call_id"] = message["tool_call_id"]
        if calls := message.get("tool_calls"):
            fields["tool_calls"] = [_call(each) for each in calls]
        if message["role"] == "assistant" and dialect.reasoning_field:
            reasoning = message.get("reasoning", "")
            if has_tools if dialect.demands_reasoning else reasoning and at > turn_start:
                fields[dialect.reasoning_field] = reasoning
        written.append(fields)
    return written


def _call(call: ToolCall) -> dict[str, Any]:
    """Servers refuse a history that holds their own model's broken call."""
    try:
        is_sound = isinstance(from_json(call["arguments"], allow_inf_nan=False), dict)
    except ValueError:
        is_sound = False
    function = {
        "name": _portable(call["name"]),
        "arguments": call["arguments"] if is_sound else "{}",
    }
    return {"id": call["id"], "type": "function", "function": function}


def _tool(tool: Tool, dialect: Provider) -> dict[str, Any]:
    schema = tool.get("parameters") or {"type": "object", "properties": {}}
    function = {**tool, "parameters": schema if dialect.follows_refs else inlined(schema)}
    return {"type": "function", "function": function}


def _portable(name: str) -> str:
    return _NOT_IN_A_NAME.sub("_", name[:64]) or "_"
