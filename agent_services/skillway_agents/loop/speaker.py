"""Gets a model's next reply, and keeps what it is shown within its window."""

from typing import Any, cast

from pydantic_core import from_json, to_json

from skillway import Context, MeshError, SkillError, chat
from skillway.chat import Completion, Message, Tool
from skillway.contract import JsonSchema
from skillway.usage import BYTES_PER_TOKEN, estimate_tokens
from skillway_agents.loop.history import History
from skillway_agents.loop.options import LoopOptions
from skillway_agents.loop.results import Results
from skillway_agents.loop.window import Step, Window

# Well under the limit, so that the start of the prompt stays put, and cached, for a while.
_SHRUNK_SHARE = 0.7
_SHORTEST_RESULT = 500
_SUMMARY_PROMPT = (
    "Bring the summary of a conversation up to date with the messages that follow it. Keep names, "
    "numbers, decisions, references to stored results, and what has been done. Be brief, and "
    "answer with the summary alone."
)


class Speaker:
    def __init__(
        self,
        ctx: Context,
        options: LoopOptions,
        window: Window,
        results: Results,
        history: History | None,
    ) -> None:
        self.streams = ctx.streaming
        self._ctx, self._options = ctx, options
        self._window, self._results, self._history = window, results, history
        reserved = min(
            options.max_tokens or options.context_window // 8, options.context_window // 2
        )
        self._room = options.context_window - reserved

    async def reply(self, tools: list[Tool], json_schema: JsonSchema | None) -> Completion:
        request: dict[str, Any] = {
            "tools": tools,
            "json_schema": json_schema,
            "max_tokens": self._options.max_tokens,
            "temperature": self._options.temperature,
        }
        request = {key: value for key, value in request.items() if value not in (None, [])}
        fixed = estimate_tokens(to_json(request))
        if fixed + self._window.tokens > self._room:
            await self._shrink(fixed)
        while True:
            try:
                return await self._complete({"messages": self._window.messages, **request})
            except MeshError as error:
                if error.reason != chat.CONTEXT_OVERFLOW:
                    raise
                self._room = min(self._room, fixed + self._window.tokens)
                if not await self._shrink(fixed):
                    raise

    async def _complete(self, request: dict[str, Any]) -> Completion:
        ctx, model = self._ctx, self._options.model
        if not self.streams:
            return cast(Completion, await ctx.call(model, request))
        has_streamed = False
        async with ctx.stream(model, request) as events:
            async for event in events:
                if event.kind in (chat.TEXT, chat.REASONING):
                    has_streamed |= event.kind == chat.TEXT
                    await ctx.emit(event.data, kind=event.kind)
        completion = cast(Completion, events.reply.output)
        if not has_streamed and (text := completion["message"]["content"]):
            await ctx.emit(text, kind=chat.TEXT)
        return completion

    async def _shrink(self, fixed: int) -> bool:
        """Whether anything could go."""
        window, goal = self._window, int(_SHRUNK_SHARE * self._room) - fixed
        through = window.dropped_through
        dropped = window.shrink_to(goal)
        if dropped and self._options.context == "summary":
            await self._summarise(dropped)
            if self._history and window.dropped_through > through:
                await self._history.summarise(window.summary, window.dropped_through)
        has_shortened = window.tokens > goal and await self._shorten_results()
        return bool(dropped) or has_shortened

    async def _shorten_results(self) -> bool:
        """The newest step must stay, but its results can be references."""
        results = self._results
        if results.max_chars <= _SHORTEST_RESULT or not (step := self._window.take_last_step()):
            return False
        results.max_chars = max(_SHORTEST_RESULT, results.max_chars // 4)
        self._window.add_step([await self._shortened(each) for each in step])
        return True

    async def _shortened(self, message: Message) -> Message:
        text, limit = message["content"], self._results.max_chars
        if message["role"] != "tool" or len(text) <= limit:
            return message
        try:
            return {**message, "content": await self._results.reshown(from_json(text))}
        except ValueError:
            return {**message, "content": f"{text[:limit]}\n[cut]"}

    async def _summarise(self, steps: list[Step]) -> None:
        text = b"\n".join(to_json(_without_reasoning(it)) for step in steps for it in step.messages)
        while text:
            size = self._room * BYTES_PER_TOKEN // 2
            news = f"The summary so far:\n{self._window.summary or 'None.'}\n\nThe messages:\n"
            request = {
                "messages": [
                    {"role": "system", "content": _SUMMARY_PROMPT},
                    {"role": "user", "content": news + text[:size].decode(errors="ignore")},
                ],
            }
            try:
                completion = await self._ctx.call(self._options.model, request)
            except MeshError as error:
                if error.reason != chat.CONTEXT_OVERFLOW or self._room < 256:
                    raise
                self._room //= 2
            else:
                summary, text = completion["message"]["content"].strip(), text[size:]
                if not summary:  # Which would replace all that is known of the older turns.
                    raise SkillError(
                        "EMPTY_REPLY", f"'{self._options.model}' wrote no summary. Try again."
                    )
                self._window.summary = summary[: self._room * BYTES_PER_TOKEN // 4]


def _without_reasoning(message: Message) -> dict[str, object]:
    return {key: value for key, value in message.items() if key != "reasoning"}
