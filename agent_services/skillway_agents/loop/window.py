"""The part of a conversation that the model is shown."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from pydantic_core import to_json

from skillway.chat import Message
from skillway.usage import estimate_tokens


@dataclass
class Step:
    """Messages that stay or go together, such as tool calls and their results."""

    messages: list[Message]

    def __post_init__(self) -> None:
        self.tokens = estimate_tokens(to_json(self.messages))


@dataclass
class Exchange:
    """A user's message and all that followed from it."""

    number: int
    opening: Step
    steps: deque[Step] = field(default_factory=deque)


class Window:
    def __init__(self, system_prompt: str) -> None:
        self.summary = ""
        self.dropped_through = 0  # The number of the last exchange that has gone altogether.
        self._system = Step([{"role": "system", "content": system_prompt}] if system_prompt else [])
        self._exchanges: deque[Exchange] = deque()

    def add_exchange(self, messages: list[Message], number: int = 0) -> None:
        opening, *rest = messages
        self._exchanges.append(Exchange(number, Step([opening])))
        starts = [index for index, each in enumerate(rest) if each["role"] == "assistant"]
        for start, end in zip(starts, [*starts[1:], len(rest)], strict=False):
            self.add_step(rest[start:end])

    def add_step(self, messages: list[Message]) -> None:
        self._exchanges[-1].steps.append(Step(messages))

    def take_last_step(self) -> list[Message]:
        steps = self._exchanges[-1].steps
        return steps.pop().messages if steps else []

    @property
    def messages(self) -> list[Message]:
        return [message for step in self._steps() for message in step.messages]

    @property
    def tokens(self) -> int:
        return sum(step.tokens for step in self._steps())

    def shrink_to(self, tokens: int) -> list[Step]:
        """Drop and return the oldest steps. The newest message and the newest step always stay.

        Of an exchange, the work in the middle goes before the question and its answer.
        """
        dropped: list[Step] = []
        excess = self.tokens - tokens
        while excess > 0:
            oldest = self._exchanges[0]
            if len(oldest.steps) > 1:
                gone = [oldest.steps.popleft()]
            elif len(self._exchanges) > 1:
                gone = [self._exchanges.popleft().opening, *oldest.steps]
                self.dropped_through = oldest.number
            else:
                break
            dropped += gone
            excess -= sum(step.tokens for step in gone)
        return dropped

    def _steps(self) -> Iterable[Step]:
        yield self._system
        if self.summary:
            # Not in the system's voice, since it is made from what users and tools have said.
            told = f"A summary of our conversation so far:\n{self.summary}"
            yield Step([{"role": "user", "content": told}, {"role": "assistant", "content": "OK."}])
        for exchange in self._exchanges:
            yield exchange.opening
            yield from exchange.steps
