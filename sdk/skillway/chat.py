"""The contract of a chat model, whoever provides it. `llm_chat` serves it, and agents call it.

A model takes `messages`, and may be given `tools`, `json_schema`, `max_tokens` and `temperature`.
It returns a `Completion`. While it writes, it emits strings as `TEXT` and `REASONING` events.
"""

from typing import Any, Literal, NotRequired

from pydantic import with_config
from typing_extensions import TypedDict

TEXT, REASONING = "text", "reasoning"
CONTEXT_OVERFLOW = "CONTEXT_OVERFLOW"  # The reason for refusing messages that do not fit.


@with_config(extra="forbid")
class ToolCall(TypedDict):
    """A model's wish to run a tool.

    Attributes:
        arguments: As the model wrote them, which is not always JSON.
        cut_off: The reply ended before this call did, so it must not be run.
    """

    id: str
    name: str
    arguments: str
    cut_off: NotRequired[bool]


@with_config(extra="forbid")
class Message(TypedDict):
    """One entry of a conversation.

    Attributes:
        reasoning: An assistant's thinking. Send it back: some providers insist.
        tool_call_id: The call that a tool's message answers.
    """

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    reasoning: NotRequired[str]
    tool_calls: NotRequired[list[ToolCall]]
    tool_call_id: NotRequired[str]


@with_config(extra="forbid")
class Tool(TypedDict):
    """Something that the model may ask to have run.

    Attributes:
        parameters: The JSON Schema of its arguments.
    """

    name: str
    description: NotRequired[str]
    parameters: NotRequired[dict[str, Any]]


class Tokens(TypedDict):
    """What one reply took. Cached tokens are part of the input, and reasoning of the output."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int


class Completion(TypedDict):
    """A model's reply.

    Attributes:
        finish_reason: With `length`, it ran into its limit of tokens.
        model: The provider's name for what answered.
    """

    message: Message
    finish_reason: Literal["stop", "tool_calls", "length", "content_filter"]
    usage: Tokens
    model: str
