"""The keys of a route that an agent's or a workflow's own file may set too."""

from typing import Annotated, Any, Literal

from pydantic import Field

from skillway.config.section import NotASwitch, Positive, Section


class RateLimit(Section):
    requests_per_minute: Annotated[float, Field(ge=0.001, le=1e12), NotASwitch]
    burst_capacity: Annotated[Positive, Field(le=10**12)] | None = None
    policy: Literal["global", "per_user"] = "global"

    @property
    def burst(self) -> int:
        return self.burst_capacity or max(1, round(self.requests_per_minute / 6))


class Budget(Section):
    """For one call and everything beneath it."""

    tokens: Positive | None = None
    cost: Annotated[float, Field(gt=0, allow_inf_nan=False), NotASwitch] | None = None


class Policy(Section):
    rate_limit: RateLimit | None = None
    budget: Budget | None = None
    durable: bool | None = None
    record: bool | None = None

    def for_contract(self) -> dict[str, Any]:
        return self.model_dump(include=set(Policy.model_fields), exclude_none=True)
