"""A route's `rollout` section."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from skillway.config.section import Count, Positive, Section
from skillway.durations import Duration


class StepPolicy(Section):
    percent: Annotated[
        float, Field(gt=0, le=100), BeforeValidator(lambda value: str(value).removesuffix("%"))
    ]
    min_calls: Positive | None = None
    min_time: Duration | None = None


_Step = Annotated[
    StepPolicy,
    BeforeValidator(
        lambda value: {"percent": value} if isinstance(value, int | float | str) else value
    ),
]


class RolloutPolicy(Section):
    steps: Annotated[list[_Step], Field(min_length=1, max_length=100)] = [
        StepPolicy(percent=percent) for percent in (10, 25, 50, 100)
    ]
    min_calls: Positive = 100
    min_time: Duration = 60.0
    promotion: Literal["auto", "manual"] = "auto"
    false_alarm_rate: Annotated[float, Field(ge=1e-9, le=0.2)] = 0.01
    warm_up_calls: Count = 20
    slow_factor: Annotated[float, Field(ge=1, le=1e6)] = 1.5

    @field_validator("steps")
    @classmethod
    def _rising(cls, steps: list[StepPolicy]) -> list[StepPolicy]:
        percents = [step.percent for step in steps]
        if percents != sorted(set(percents)):
            raise ValueError("each step must be a larger percentage than the one before")
        if percents[0] == 100:
            raise ValueError(
                "the first step must be under 100, or there is nothing to compare with"
            )
        return steps
