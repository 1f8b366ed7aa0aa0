"""What a model loop can be told, in YAML and in Python alike."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from skillway.config.section import Name, NotASwitch, OneOrMore, Positive, Section
from skillway.contract import MEMORY


class LoopOptions(Section):
    model: Name
    system_prompt: str = ""
    prompt: str = ""
    uses: OneOrMore[Name] = Field(default_factory=list)
    memory: Name | None = None
    max_turns: Positive = 25
    max_tokens: Positive | None = None
    temperature: Annotated[float, Field(ge=0, le=2), NotASwitch] | None = None
    context_window: Annotated[Positive, Field(ge=256)] = 64_000
    context: Literal["window", "summary"] = "window"
    max_result_chars: Annotated[Positive, Field(ge=500)] = 8000

    @model_validator(mode="before")
    @classmethod
    def _skills_are_uses(cls, values: Any) -> Any:
        if not isinstance(values, dict) or "skills" not in values:
            return values
        if "uses" in values:
            raise ValueError("`skills` is another spelling of `uses`. Give one")
        return {"uses" if key == "skills" else key: value for key, value in values.items()}

    @field_validator("memory", mode="before")
    @classmethod
    def _memory_may_be_a_switch(cls, value: Any) -> Any:
        word = str(value).lower()
        return MEMORY if word in ("true", "yes", "on") else None if word in _OFF else value

    @model_validator(mode="after")
    def _memory_is_no_tool(self) -> Self:
        if self.memory in self.uses:  # The model could read and spoil the user's conversations.
            raise ValueError(f"'{self.memory}' keeps its conversations, so take it out of `uses`")
        return self

    @property
    def services(self) -> list[str]:
        """Everything that it calls, for an agent's `uses`."""
        return list(dict.fromkeys([self.model, *self.uses, *filter(None, [self.memory])]))


_OFF = ("false", "no", "off", "none")
