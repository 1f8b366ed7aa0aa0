"""Hands a message to the agent that suits it: by rules, then by a model, then by default."""

import re
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, model_validator

from skillway import Context, Effects, SkillError, agent
from skillway.config.section import Name, OneOrMore, Section
from skillway.contract import CONVERSATION, record_schema
from skillway.errors import MissingDependency
from skillway_agents.loop import ModelLoop

_NONE = "none of these"
_CHOOSE = (
    "Choose who should answer the user's message. Do not answer it. The choices:\n{{ choices }}"
)
_CHARS_TO_JUDGE_BY = 4000


class Rule(Section):
    agent: Name
    keywords: Annotated[OneOrMore[Annotated[str, Field(min_length=1)]], Field(min_length=1)]

    def fits(self, message: str) -> bool:
        """A keyword is a whole word, in any case. In Chinese, words have no edges."""
        words = "|".join(map(re.escape, self.keywords))
        return bool(re.search(rf"(?<![a-z0-9])(?:{words})(?![a-z0-9])", message, re.IGNORECASE))


class Settings(BaseModel):
    rules: list[Rule] = []
    model: Name | None = None
    agents: OneOrMore[Name] = []
    default: Name | None = None

    @model_validator(mode="after")
    def _can_choose(self) -> Self:
        if bool(self.agents) != bool(self.model) or not (self.rules or self.model):
            raise ValueError("give `rules`, or a `model` and the `agents` for it to choose from")
        return self

    def services(self) -> list[str]:
        named = (*(rule.agent for rule in self.rules), *self.agents, self.default, self.model)
        return list(dict.fromkeys(filter(None, named)))


class Dispatched(BaseModel, extra="allow"):
    """The chosen agent's output, with its name.

    Attributes:
        answer: Empty if that agent's output has fields of its own.
    """

    agent: str
    answer: Any = ""


@agent(version="1.0.0", uses=Settings.services, effects=Effects.READ_ONLY, settings=Settings)
async def dispatcher(ctx: Context, message: str, conversation: str | None = None) -> Dispatched:
    """Hand a message to the agent that suits it, and return its answer.

    Args:
        message: What you want.
        conversation: Passed on to an agent that takes one. Each keeps its own history.
    """
    settings: Settings = ctx.settings
    chosen = next((rule.agent for rule in settings.rules if rule.fits(message)), None)
    if not (chosen := chosen or await _ask_model(ctx, settings, message) or settings.default):
        raise SkillError("NO_AGENT", "No agent suits this message. Reword it, or set a `default`.")
    await ctx.emit({"agent": chosen}, kind="dispatched")
    input = {"message": message}
    if conversation and (it := (await ctx.contracts(chosen)).get(chosen)) and it.converses:
        input[CONVERSATION] = conversation
    if not ctx.streaming:
        return Dispatched(**await ctx.call(chosen, input) | {"agent": chosen})
    async with ctx.stream(chosen, input) as events:
        async for event in events:
            await ctx.emit(event.data, kind=event.kind)
    return Dispatched(**events.reply.output | {"agent": chosen})


async def _ask_model(ctx: Context, settings: Settings, message: str) -> str | None:
    if not settings.model:
        return None
    if not (contracts := await ctx.contracts(*settings.agents)):
        raise MissingDependency(f"None of {', '.join(settings.agents)} is running. Start one.")
    choice = record_schema(agent={"enum": [*contracts, _NONE]})
    loop = ModelLoop(model=settings.model, system_prompt=_CHOOSE, output=choice)
    choices = "\n".join(f"- {name}: {each.description}" for name, each in contracts.items())
    outcome = await loop.run(
        ctx, message[:_CHARS_TO_JUDGE_BY], values={"choices": choices}, quietly=True
    )
    return None if (name := outcome.output["agent"]) == _NONE else str(name)
