"""What models spend."""

from dataclasses import dataclass
from typing import Self

from skillway.v1 import call_pb2

BOOKKEEPING = "bookkeeping"  # The tag of a skill that may be called after a budget is used up.
BYTES_PER_TOKEN = 3  # Fewer than English has, so that an estimate errs on the safe side.


@dataclass(frozen=True)
class Usage:
    """`cached_tokens` are part of the input, and `reasoning_tokens` of the output."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float = 0.0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def plus(self, other: "Usage", times: int = 1) -> "Usage":
        return Usage(
            self.input_tokens + times * other.input_tokens,
            self.output_tokens + times * other.output_tokens,
            self.cached_tokens + times * other.cached_tokens,
            self.reasoning_tokens + times * other.reasoning_tokens,
            round(self.cost + times * other.cost, 12),
        )

    @classmethod
    def from_proto(cls, message: call_pb2.Usage) -> Self:
        return cls(
            message.input_tokens,
            message.output_tokens,
            message.cached_tokens,
            message.reasoning_tokens,
            message.cost,
        )


NO_USAGE = Usage()


def estimate_tokens(encoded: bytes) -> int:
    """From UTF-8, in which a Chinese character is three bytes and about one token."""
    return len(encoded) // BYTES_PER_TOKEN + 1
