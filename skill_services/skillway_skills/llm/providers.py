"""How providers differ, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

ProviderName = Literal["deepseek", "openai", "llama.cpp", "ollama", "vllm"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


@dataclass(frozen=True)
class Provider:
    """One dialect.

    Attributes:
        key_variable: Holds the key for `base_url`, and for no other.
        reasoning_field: Where an assistant's reasoning goes back, if anywhere.
        demands_reasoning: With tools on offer, every assistant message must have that field.
        without_reasoning: The fields that turn reasoning off.
        reasons_when_forced: It can reason in a reply that must call a tool.
        plain_with_tools: Prefixes of the models that take tools only with reasoning off.
        tags_reasoning: Reasoning may come inside the text, between `<think>` tags.
        context_window: Assumed of a server that drops what does not fit, and says nothing.
    """

    base_url: str
    model: str = ""
    key_variable: str = ""
    limit_field: str = "max_tokens"
    reasoning_field: str = "reasoning_content"
    demands_reasoning: bool = False
    without_reasoning: Mapping[str, Any] = field(
        default_factory=lambda: {"reasoning_effort": "none"}
    )
    reasons_when_forced: bool = True
    plain_with_tools: tuple[str, ...] = ()
    tags_reasoning: bool = False
    takes_json_schema: bool = True
    follows_refs: bool = True
    context_window: int | None = None


_BY_TEMPLATE = {"chat_template_kwargs": {"enable_thinking": False}}

PROVIDERS: dict[ProviderName, Provider] = {
    "deepseek": Provider(
        "https://api.deepseek.com",
        model="deepseek-flash",
        key_variable="DEEPSEEK_API_KEY",
        demands_reasoning=True,
        without_reasoning={"thinking": {"type": "disabled"}},
        reasons_when_forced=False,
        takes_json_schema=False,
    ),
    "openai": Provider(
        "https://api.openai.com/v1",
        key_variable="OPENAI_API_KEY",
        limit_field="max_completion_tokens",
        reasoning_field="",
        plain_with_tools=("gpt-5.6", "gpt-6-sol"),
    ),
    "llama.cpp": Provider(
        "http://127.0.0.1:8080/v1",
        model="local",
        without_reasoning=_BY_TEMPLATE,
        tags_reasoning=True,
    ),
    "ollama": Provider(
        "http://localhost:11434/v1",
        reasoning_field="reasoning",
        tags_reasoning=True,
        follows_refs=False,
        context_window=4096,
    ),
    "vllm": Provider(
        "http://localhost:8000/v1", without_reasoning=_BY_TEMPLATE, tags_reasoning=True
    ),
}
