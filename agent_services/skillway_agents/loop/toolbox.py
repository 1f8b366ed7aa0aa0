"""Offers services to a model as tools, and runs its calls. Whatever goes wrong, it is told."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

from skillway import Context, Contract, Effects, MeshError, SkillError, loose_json
from skillway.chat import Message, Tool, ToolCall
from skillway.contract import CONVERSATION, IN_DOUBT
from skillway.errors import OutcomeUnknown
from skillway.hints import quoted
from skillway_agents.loop.results import READER, Results, accepting_references

TOOL_CALL, TOOL_RESULT = "tool_call", "tool_result"
INTERRUPTED_AT = 3
# Each may spend before any has reported, and so take the run past its budget.
AGENTS_AT_ONCE = 8
_HOPELESS_AT = 5
_EVENT_CHARS = 500


class _Refusal(Exception):
    """A call that is not run. The message is for the model."""


class Toolbox:
    def __init__(self, ctx: Context, contracts: Mapping[str, Contract], results: Results) -> None:
        self.in_doubt: set[str] = set()
        self.is_stuck = False  # The model goes on with one call, although it was interrupted.
        self._ctx, self._contracts, self._results = ctx, contracts, results
        self._tools = [_as_tool(contract) for contract in contracts.values()]
        self._streaks: Counter[tuple[str, str]] = Counter()
        self._agents_turn = asyncio.Semaphore(AGENTS_AT_ONCE)

    @property
    def tools(self) -> list[Tool]:
        if not self._results.in_play:
            return self._tools
        widened = (
            Tool({**each, "parameters": accepting_references(each["parameters"])})
            for each in self._tools
        )
        return [*widened, READER]

    async def run(self, calls: list[ToolCall]) -> list[Message]:
        """Run one reply's calls at once, and answer each, in their order."""
        earlier, self._streaks = self._streaks, Counter()
        jobs = []
        for call in calls:
            arguments = _arguments_of(call)
            if isinstance(arguments, dict):  # The model is shown its call as it was understood.
                call["arguments"] = to_json(arguments).decode()
            same = call["name"], _canonical(arguments, call)
            if self._streaks[same] and self._has_side_effects(call["name"]):
                arguments = _Refusal("not run, as your reply makes the very same call twice.")
            self._streaks[same] = streak = (self._streaks[same] or earlier[same]) + 1
            self.is_stuck |= streak >= _HOPELESS_AT and earlier[same] >= INTERRUPTED_AT
            jobs.append(self._answer(call, arguments, streak))
        return [await jobs[0]] if len(jobs) == 1 else await asyncio.gather(*jobs)

    async def _answer(
        self, call: ToolCall, arguments: dict[str, Any] | _Refusal, streak: int
    ) -> Message:
        about = {"id": call["id"], "name": call["name"]}
        written = call["arguments"] if isinstance(arguments, _Refusal) else arguments
        await self._ctx.emit({**about, "arguments": written}, kind=TOOL_CALL)
        try:
            self._check(call["name"], streak)
            if isinstance(arguments, _Refusal):
                raise arguments
            content, is_ok = await self._call(call["name"], arguments), True
        except _Refusal as refusal:
            content, is_ok = f"Error: {refusal}", False
        news = {**about, "ok": is_ok, "content": content[:_EVENT_CHARS]}
        await self._ctx.emit(news, kind=TOOL_RESULT)
        return {"role": "tool", "tool_call_id": call["id"], "content": content}

    def _check(self, name: str, streak: int) -> None:
        if name not in self._contracts and not (self._results.in_play and name == READER["name"]):
            names = ", ".join(tool["name"] for tool in self.tools) or "none, so answer in words"
            raise _Refusal(f"there is no tool {quoted(name)}. The tools are: {names}.")
        if name in self.in_doubt:
            raise _Refusal(f"not run, as the outcome of an earlier call to {name} is unknown.")
        if streak >= INTERRUPTED_AT:
            raise _Refusal(
                f"not run, as you have made this same call {streak} times in a row. "
                "Use the results that you have, or try something else."
            )

    async def _call(self, name: str, arguments: dict[str, Any]) -> str:
        try:
            arguments = await self._results.resolved(arguments)
            if name == READER["name"]:
                return self._results.page(arguments)
        except ValueError as error:
            raise _Refusal(f"not run: {error}.") from None
        contract = self._contracts[name]
        if contract.converses:  # Or a model could read and write any of its user's conversations.
            arguments = {key: each for key, each in arguments.items() if key != CONVERSATION}
        try:
            async with self._agents_turn if contract.is_agent else contextlib.nullcontext():
                output = await self._ctx.call(name, arguments)
        except MeshError as error:
            if not _leaves_doubt(error, contract):
                raise _Refusal(f"{error.reason}: {error}") from None
            self.in_doubt.add(name)
            raise _Refusal(
                f"OUTCOME_UNKNOWN: {name} may or may not have had its effect, and will not be run "
                f"again. Tell the user so. The cause: {error}"
            ) from None
        if contract.is_agent and output.get(IN_DOUBT):
            self.in_doubt.add(name)
        return await self._results.shown(output)

    def _has_side_effects(self, name: str) -> bool:
        return name in self._contracts and self._contracts[name].effects is Effects.SIDE_EFFECTS


def _as_tool(contract: Contract) -> Tool:
    schema = {"type": "object", "properties": {}, **contract.input_schema}
    if contract.converses:
        fields = schema["properties"].items()
        schema["properties"] = {name: each for name, each in fields if name != CONVERSATION}
    return {"name": contract.name, "description": contract.description, "parameters": schema}


def _arguments_of(call: ToolCall) -> dict[str, Any] | _Refusal:
    if call.get("cut_off"):
        return _Refusal("not run, as your reply was cut off at its limit. Make a shorter call.")
    try:
        return loose_json.read_object(call["arguments"].strip() or "{}")
    except ValueError as error:
        return _Refusal(f"not run, as its arguments are wrong. {error}")


def _canonical(arguments: dict[str, Any] | _Refusal, call: ToolCall) -> str:
    if isinstance(arguments, _Refusal):
        return call["arguments"]
    return to_json(sorted(arguments.items())).decode()


def _leaves_doubt(error: MeshError, contract: Contract) -> bool:
    is_unexplained = error.started and not isinstance(error, SkillError)
    return isinstance(error, OutcomeUnknown) or (
        is_unexplained and contract.effects is Effects.SIDE_EFFECTS
    )
