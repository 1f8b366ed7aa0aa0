"""A chat model as a skill: DeepSeek, OpenAI, llama.cpp, Ollama or vLLM, by a setting."""

import logging
import os
from typing import Annotated, Any

from pydantic import Field

from skillway import Context, Effects, skill, tracing
from skillway.chat import Completion, Message, Tool
from skillway_skills.llm.model import Model
from skillway_skills.llm.providers import Effort
from skillway_skills.llm.request import Request
from skillway_skills.llm.settings import Settings
from skillway_skills.llm.span import reply_attributes, request_attributes

log = logging.getLogger(__name__)


@skill(version="1.0.0", effects=Effects.READ_ONLY, timeout=600, tags=["models"], settings=Settings)
async def llm_chat(
    ctx: Context,
    messages: Annotated[list[Message], Field(min_length=1)],
    tools: list[Tool] | None = None,
    tool_choice: str = "auto",
    json_schema: dict[str, Any] | None = None,
    max_tokens: Annotated[int, Field(ge=1)] | None = None,
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None,
    reasoning: Effort | None = None,
) -> Completion:
    """Ask a chat model for the next message of a conversation.

    Args:
        tool_choice: `auto`, `none`, `required`, or the name of the tool to call.
        json_schema: Asks for a JSON object of this shape. The reply is not checked against it.
        max_tokens: The limit of the reply, with its reasoning.
        reasoning: How hard to think. Each model takes only some of the levels.
    """
    model: Model = ctx.state
    request = Request(
        messages, tools or [], tool_choice, json_schema, max_tokens, temperature, reasoning
    )
    attributes = request_attributes(request, ctx.settings)
    with tracing.client_span(f"chat {ctx.settings.model}", attributes) as span:
        completion = await model.complete(ctx, request)
        if span:
            span.set_attributes(reply_attributes(completion))
        return completion


@llm_chat.on_start
def prepare(settings: Settings) -> Model:
    model = Model(settings, os.environ.get(settings.bearer_variable, "").strip())
    if model.key_fault:  # It starts all the same, so that callers are told why.
        log.warning(model.key_fault.message)
    return model


@llm_chat.on_stop
async def hang_up(state: Model) -> None:
    await state.close()
