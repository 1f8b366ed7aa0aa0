"""What providers send. A whole reply has the shape of one chunk, and any field may be null."""

from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BaseModel, Field

from skillway.usage import Usage

_Count = Annotated[int, Field(ge=0, lt=2**32)] | None


def _at(*paths: str) -> Any:
    """A field that is read from the first of these dotted paths that is there."""
    choices = (AliasPath(*path.split(".")) for path in paths)
    return Field(None, validation_alias=AliasChoices(*choices))


class CallPiece(BaseModel):
    index: int | None = None
    id: str | None = Field(None, max_length=1024)
    name: str | None = _at("function.name")
    arguments: Any = _at("function.arguments")


class Delta(BaseModel):
    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[CallPiece] | None = None


class Choice(BaseModel):
    delta: Delta | None = None
    message: Delta | None = None
    finish_reason: str | None = None


class Counts(BaseModel):
    prompt_tokens: _Count = None
    completion_tokens: _Count = None
    cached: _Count = _at("prompt_cache_hit_tokens", "prompt_tokens_details.cached_tokens")
    reasoning: _Count = _at("completion_tokens_details.reasoning_tokens")

    def over(self, estimate: Usage) -> Usage:
        return Usage(
            self.prompt_tokens or estimate.input_tokens,
            estimate.output_tokens if self.completion_tokens is None else self.completion_tokens,
            self.cached or 0,
            self.reasoning or 0,
        )


class Chunk(BaseModel):
    choices: list[Choice] | None = None
    usage: Counts | None = None
    model: str | None = None
    error: Any = None
    object: str | None = None
