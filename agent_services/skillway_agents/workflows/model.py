"""What a workflow's file may say. `docs/workflows.md` explains each key."""

import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from skillway.config.fields import json_value
from skillway.config.heading import Heading
from skillway.config.policy import Policy
from skillway.config.section import Count, Name, OneOrMore, Positive, Section
from skillway.durations import Delay, Duration
from skillway.errors import Cancelled, MeshError, OutcomeUnknown
from skillway.hints import quoted
from skillway_agents.workflows.paths import MISSING, FieldPath, InputKey, Readable, Writable

END = "end"
EMPTY = "[]"  # The case of an empty list.
Status = Literal["succeeded", "failed", "skipped"]
STATUSES: frozenset[Status] = frozenset(get_args(Status))

_KINDS = ("agent", "parallel", "set")
_ONLY_FOR_CALLS = ("inputs", "outputs", "timeout", "for_each", "error_handling")


def _check_id(name: str) -> str:
    if not re.fullmatch(r"[^\W\d][\w-]{0,59}", name):
        raise ValueError(
            f"{quoted(name)} is not a step's id: use a letter, then letters, digits, '_' or '-'"
        )
    return name


def _listed(example: str) -> WrapValidator:
    def check(value: object, validate: ValidatorFunctionWrapHandler) -> object:
        if not isinstance(value, list):
            raise ValueError(f"expected a list, with a dash before each entry: `- {example}`")
        return validate(value)

    return WrapValidator(check)


StepId = Annotated[str, AfterValidator(_check_id)]
Constant = Annotated[Any, AfterValidator(json_value)]


class Transfer(Section):
    """Moves one value. Unless it has a default or is optional, the value must be there."""

    null_is_a_value = frozenset({"value", "default"})

    default: Constant = Field(default_factory=lambda: MISSING)
    optional: bool = False

    @property
    def is_needed(self) -> bool:
        return not self.optional and self.default is MISSING


class Source(Transfer):
    path: Readable = Field((), alias="from")
    value: Constant = Field(default_factory=lambda: MISSING)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.path) == (self.value is not MISSING):
            raise ValueError("give either `from`, a path, or `value`, a constant")
        return self


class Input(Source):
    """Without a `key`, each field of an object."""

    key: InputKey = ()


class Assignment(Source):
    to: Writable


class Output(Transfer):
    """Without a `key`, the whole output."""

    key: FieldPath = ()
    to: Writable


class ForEach(Section):
    path: Readable = Field(alias="from")
    max_items: Positive = 100
    concurrency: Positive = 8

    is_needed: ClassVar[bool] = True


class Condition(Section):
    step: StepId
    status: Annotated[OneOrMore[Status], Field(min_length=1)] = Field(["succeeded"])


class ErrorHandling(Section):
    retry: Annotated[Count, Field(le=1000)] | None = None
    retry_delay: Delay | None = None
    fallback: OneOrMore[Name] = Field(default_factory=list)
    value: Annotated[dict[str, Any], AfterValidator(json_value)] | None = None
    next_step: StepId | None = None
    reasons: OneOrMore[str] = Field(default_factory=list)

    @model_validator(mode="after")
    def _reasons_lead_somewhere(self) -> Self:
        if self.reasons and not self.goes_on:
            raise ValueError("`reasons` picks the errors for a `value` or `next_step`. Give one")
        return self

    @property
    def goes_on(self) -> bool:
        return self.value is not None or self.next_step is not None

    def catches(self, error: MeshError) -> bool:
        if self.reasons:
            return error.reason in self.reasons
        # What follows would take a lost reply for "it did not happen", and might do it again.
        return self.goes_on and not isinstance(error, OutcomeUnknown | Cancelled)


class Next(Section):
    """The step for each value of a field of the output."""

    field: FieldPath = ()
    cases: dict[str, StepId] = Field(default_factory=dict)
    default: StepId | None = None

    @model_validator(mode="after")
    def _cases_have_a_field(self) -> Self:
        if bool(self.field) != bool(self.cases):
            raise ValueError("give a step's id, or both `field` and `cases`")
        return self

    def guards(self, write: Output | Assignment) -> bool:
        """Whether `write` takes from the items of a list that has a case for when it is empty."""
        key = write.key if isinstance(write, Output) else ()
        return EMPTY in self.cases and key[:-1][: len(self.field)] == self.field

    def case_for(self, value: Any) -> str | None:
        """Cases are text, so a scalar or an empty list is matched by its JSON."""
        if isinstance(value, str):
            return value if value in self.cases else None
        if not isinstance(value, int | float | None) and value != []:
            return None
        text = json.dumps(value).removesuffix(".0")
        return next((it for it in self.cases if it.lower().removesuffix(".0") == text), None)


def _named_step(value: object) -> object:
    return {"default": value} if isinstance(value, str) else value


def _named_branches(value: object) -> object:
    if isinstance(value, list):
        raise ValueError("give each branch a name, such as `web:`, with its steps listed below it")
    return value


Branches = Annotated[dict[str, "Steps"], BeforeValidator(_named_branches)]
Assignments = Annotated[list[Assignment], _listed("{to: output.done, value: true}")]
Inputs = Annotated[list[Input], _listed("{key: text, from: trigger.payload.text}")]
Outputs = Annotated[list[Output], _listed("{key: words, to: output.words}")]


class Step(Section):
    id: StepId
    description: str = ""
    agent: Name | None = None
    parallel: Branches = Field(default_factory=dict)
    set: Assignments = Field(default_factory=list)
    inputs: Inputs = Field(default_factory=list)
    outputs: Outputs = Field(default_factory=list)
    timeout: Duration | None = None
    for_each: ForEach | None = None
    error_handling: ErrorHandling = ErrorHandling()
    when: Condition | None = None
    next_step: Annotated[Next, BeforeValidator(_named_step, json_schema_input_type=str | Next)] = (
        Next()
    )
    max_visits: Annotated[Positive, Field(le=10_000)] | None = None
    exhausted: StepId | None = None

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if sum(bool(getattr(self, kind)) for kind in _KINDS) != 1:
            raise ValueError("a step needs one of `agent` (any service), `parallel` and `set`")
        for key in _ONLY_FOR_CALLS:
            if key in self.model_fields_set and not self.agent:
                raise ValueError(f"`{key}` is for a step with an `agent`")
        if self.next_step.cases and (self.for_each or not self.agent):
            raise ValueError("`cases` need the output of a single call. Put them on another step")
        if self.exhausted and not self.max_visits:
            raise ValueError("`exhausted` names the step to go to after `max_visits`. Give that")
        return self

    @property
    def services(self) -> list[str]:
        return [self.agent, *self.error_handling.fallback] if self.agent else []

    @property
    def writes(self) -> Sequence[Output | Assignment]:
        return self.outputs or self.set


Steps = Annotated[list[Step], Field(min_length=1), _listed("id: first")]
Step.model_rebuild()


class Workflow(Policy, Heading):
    """An agent that calls services step by step."""

    entrypoint: StepId | None = None
    global_timeout: Duration | None = None
    steps: Steps

    @model_validator(mode="after")
    def _has_one_timeout(self) -> Self:
        if self.timeout and self.global_timeout:
            raise ValueError("`global_timeout` is another spelling of `timeout`. Give one")
        return self
