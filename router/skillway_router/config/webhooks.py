"""The `webhooks` section."""

from typing import Literal, Self

from pydantic import HttpUrl, TypeAdapter, model_validator

from skillway.config.section import OneOrMore, Section, Variable

EventKind = Literal[
    "watching",
    "instance_up",
    "instance_down",
    "breaker_opened",
    "breaker_closed",
    "fallback",
    "timeout",
    "rollout_started",
    "rollout_step",
    "rollout_paused",
    "rollout_held",
    "shadow_ended",
    "promotion_awaited",
    "promoted",
    "rolled_back",
    "weights_set",
    "disabled",
    "enabled",
    "store_down",
    "store_up",
]


class Webhook(Section):
    url: str | None = None
    url_env: Variable | None = None
    events: OneOrMore[EventKind] = [
        "rolled_back",
        "rollout_held",
        "promotion_awaited",
        "store_down",
    ]

    @model_validator(mode="after")
    def _has_one_url(self) -> Self:
        if (self.url is None) == (self.url_env is None):
            raise ValueError("give either `url`, or `url_env` for a variable that holds it")
        if self.url:
            check_url(self.url)
        return self


def check_url(url: str) -> str:
    try:
        return str(TypeAdapter(HttpUrl).validate_python(url))
    except ValueError:
        raise ValueError("a webhook's URL must start with https:// or http://") from None
