"""The loop itself: ask the model, run its tool calls, and ask again."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pydantic import BaseModel, PrivateAttr, field_validator
from pydantic_core import to_json

from skillway import Context, Contract, SkillError, loose_json
from skillway.chat import Completion, Message
from skillway.contract import IN_DOUBT, JsonSchema
from skillway.errors import InvalidOutput, MissingDependency, OutcomeUnknown
from skillway.hints import quoted
from skillway.schema import Schema
from skillway.usage import BYTES_PER_TOKEN
from skillway_agents.loop import results
from skillway_agents.loop.history import History
from skillway_agents.loop.options import LoopOptions
from skillway_agents.loop.prompts import Prompt
from skillway_agents.loop.speaker import Speaker
from skillway_agents.loop.toolbox import Toolbox
from skillway_agents.loop.window import Window

MAX_CORRECTIONS = 2
_SCHEMA_PROMPT = "\n\nYour final answer is only a JSON object that fits this schema: "
_CUT_SHORT = {
    "length": "The model's reply was cut off at its limit of tokens. Raise max_tokens.",
    "content_filter": "The provider's content filter cut the reply short.",
}


@dataclass(frozen=True)
class Outcome:
    """What a loop came to.

    Attributes:
        unfinished: Why it stopped early. Empty if it did not.
        in_doubt: The tools that may or may not have had their effect.
    """

    text: str
    data: dict[str, Any] | None = None
    unfinished: str = ""
    in_doubt: tuple[str, ...] = ()

    @property
    def output(self) -> dict[str, Any]:
        """What a YAML agent returns."""
        if self.data is not None:
            return self.data
        marks = {"unfinished": True, "reason": self.unfinished} if self.unfinished else {}
        doubts = {IN_DOUBT: list(self.in_doubt)} if self.in_doubt else {}
        return {"answer": self.text, **marks, **doubts}


class _Compiled(NamedTuple):
    system_prompt: Prompt
    prompt: Prompt
    output: Schema | None


class ModelLoop(LoopOptions):
    """Takes the keys of a YAML agent's loop, and `output`: a pydantic model or a JSON Schema."""

    output: JsonSchema | None = None
    _compiled: _Compiled = PrivateAttr()

    @field_validator("output", mode="before")
    @classmethod
    def _schema_of_a_model(cls, output: Any) -> Any:
        is_model = isinstance(output, type) and issubclass(output, BaseModel)
        return output.model_json_schema() if is_model else output

    def model_post_init(self, context: Any, /) -> None:
        output = None if self.output is None else Schema(self.output)
        self._compiled = _Compiled(Prompt(self.system_prompt), Prompt(self.prompt), output)

    async def run(
        self,
        ctx: Context,
        message: str = "",
        *,
        conversation: str | None = None,
        values: Mapping[str, Any] | None = None,
        quietly: bool = False,
    ) -> Outcome:
        """Answer a message. It and `values` fill the prompts, where it is called `message`.

        Unless it works `quietly`, the model's text streams to the caller.
        """
        compiled, values = self._compiled, {"message": message, **(values or {})}
        system_prompt = compiled.system_prompt.render(values)
        if self.output is not None:
            system_prompt += _SCHEMA_PROMPT + to_json(self.output).decode()
        opening = compiled.prompt.render(values) if self.prompt else message
        if not opening.strip():
            raise SkillError("INVALID_ARGUMENT", "The message is empty. Say what you want done.")
        if conversation and not self.memory:
            raise SkillError("INVALID_ARGUMENT", "This agent has no `memory` for a conversation.")
        history = (
            History(ctx, self.memory, conversation, opening)
            if self.memory and conversation
            else None
        )
        work = _Work(ctx, self, compiled.output, Window(system_prompt.strip()), history, quietly)
        return await work.answer(opening)


class _Work:
    """One call's state."""

    def __init__(
        self,
        ctx: Context,
        loop: ModelLoop,
        schema: Schema | None,
        window: Window,
        history: History | None,
        quietly: bool,
    ) -> None:
        self._ctx, self._loop, self._schema = ctx, loop, schema
        self._window, self._history = window, history
        self._results = results.Results(loop.max_result_chars, history)
        self._speaker = Speaker(ctx, loop, window, self._results, history)
        self._speaker.streams &= not quietly
        self._transcript: list[Message] = []
        self._corrections = 0

    async def answer(self, opening: str) -> Outcome:
        loop = self._loop
        toolbox = Toolbox(self._ctx, await self._contracts(), self._results)
        if self._history:
            # A summary needs the turns that have fallen out of the window too.
            most = None if loop.context == "summary" else loop.context_window * BYTES_PER_TOKEN * 4
            await self._history.load(self._window, most)
            self._results.in_play = any(
                results.PREFIX in it["content"] for it in self._window.messages
            )
        self._transcript.append({"role": "user", "content": opening})
        self._window.add_exchange(self._transcript)
        outcome = await self._converse(toolbox)
        if self._history:
            await self._history.append(self._transcript)
        if in_doubt := tuple(sorted(toolbox.in_doubt)):
            if self._schema:  # Its contract has no room to say so, and the caller must know.
                message = f"'{in_doubt[0]}' may or may not have had its effect. Find out first."
                raise OutcomeUnknown(message, service=in_doubt[0])
            outcome = replace(outcome, in_doubt=in_doubt)
        if outcome.unfinished:
            if self._schema:  # Its contract has no room for half an answer.
                so_far = f" So far: {quoted(outcome.text, 500)}" if outcome.text else ""
                raise SkillError("UNFINISHED", outcome.unfinished + so_far)
            self._ctx.flag(outcome.unfinished)
        return outcome

    async def _contracts(self) -> dict[str, Contract]:
        names = self._loop.uses
        found = await self._ctx.contracts(*names) if names else {}
        if missing := next((name for name in names if name not in found), None):
            message = f"The tool '{missing}' is not running. Start it, or take it out of `uses`."
            raise MissingDependency(message, service=missing)
        return found

    async def _converse(self, toolbox: Toolbox) -> Outcome:
        for _ in range(self._loop.max_turns):
            # A server that holds the reply to a schema leaves no way to call a tool.
            tools = [] if self._corrections else toolbox.tools
            completion = await self._speaker.reply(tools, None if tools else self._loop.output)
            reply = completion["message"]
            if calls := reply.get("tool_calls"):
                self._add(reply, *await toolbox.run(calls))
                if toolbox.is_stuck:
                    return self._give_up("The model kept on repeating one tool call.")
            elif outcome := self._conclude(completion):
                self._add(reply)
                return outcome
        return self._give_up(f"It stopped at max_turns ({self._loop.max_turns}).")

    def _conclude(self, completion: Completion) -> Outcome | None:
        """None if the model has been asked to correct its answer."""
        reply, model = completion["message"], self._loop.model
        text = reply["content"]
        if reason := _CUT_SHORT.get(completion["finish_reason"]):
            return Outcome(text, unfinished=reason)
        if not text.strip():
            raise SkillError(
                "EMPTY_REPLY", f"'{model}' gave an empty reply. Try again, or reword the prompt."
            )
        if not self._schema:
            return Outcome(text)
        try:
            data = loose_json.read_object(text)
            self._schema.check(to_json(data))
        except ValueError as error:
            fault = str(error).rstrip(".")
            if (corrections := self._corrections + 1) > MAX_CORRECTIONS:
                raise InvalidOutput(
                    f"'{model}' gave no answer that fits the output schema in {corrections} tries: "
                    f"{fault}. Simplify the schema, or use a stronger model."
                ) from None
            self._corrections = corrections
            plea = f"That answer is wrong: {fault}. Give the whole JSON object, and nothing else."
            self._add(reply, {"role": "user", "content": plea})
            return None
        return Outcome(text, data)

    def _give_up(self, reason: str) -> Outcome:
        said = [it["content"] for it in self._transcript if it["role"] == "assistant"]
        found = [it["content"] for it in self._transcript if it["role"] == "tool"]
        useful = [each for each in found if not each.startswith("Error: ")]
        text = "\n\n".join(filter(None, said)) or "".join(useful[-1:])
        self._add({"role": "assistant", "content": f"[Unfinished] {reason}"})
        return Outcome(text, unfinished=reason)

    def _add(self, *messages: Message) -> None:
        self._transcript += messages
        self._window.add_step(list(messages))
