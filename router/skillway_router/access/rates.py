"""Token buckets for routes' rate limits. Each router keeps its own."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from skillway.config.policy import RateLimit
from skillway.errors import RateLimited

_FEWEST_TO_SWEEP = 1024


@dataclass
class _Buckets:
    """One route's. A user who has none has a full one."""

    levels: dict[str, tuple[float, float]] = field(default_factory=dict)  # Tokens, and when.
    sweep_at: int = _FEWEST_TO_SWEEP

    def level(self, key: str, limit: RateLimit, now: float) -> float:
        tokens, then = self.levels.get(key, (math.inf, now))
        return min(limit.burst, tokens + (now - then) * limit.requests_per_minute / 60)


class Rates:
    def __init__(self) -> None:
        self._routes: defaultdict[str, _Buckets] = defaultdict(_Buckets)

    def refusal(
        self, name: str, limit: RateLimit, user: str, now: float, *, is_shadow: bool = False
    ) -> RateLimited | None:
        """A shadow's calls leave the lower half of a bucket, so they take only what is spare."""
        needed = 1 + limit.burst / 2 if is_shadow else 1
        missing = needed - self._routes[name].level(_key(limit, user), limit, now)
        if missing <= 0:
            return None
        wait = math.ceil(1000 * missing * 60 / limit.requests_per_minute) / 1000
        whose = " for each user" if limit.policy == "per_user" else ""
        error = RateLimited(
            f"'{name}' is at its rate_limit of {limit.requests_per_minute:g} calls a minute"
            f"{whose}. Try again in {wait:g} s.",
            service=name,
        )
        error.retry_after = wait
        return error

    def spend(self, name: str, limit: RateLimit, user: str, now: float) -> None:
        buckets, key = self._routes[name], _key(limit, user)
        buckets.levels[key] = buckets.level(key, limit, now) - 1, now
        if len(buckets.levels) >= buckets.sweep_at:
            full = [key for key in buckets.levels if buckets.level(key, limit, now) == limit.burst]
            for key in full:
                del buckets.levels[key]
            buckets.sweep_at = max(_FEWEST_TO_SWEEP, 2 * len(buckets.levels))


def _key(limit: RateLimit, user: str) -> str:
    return user if limit.policy == "per_user" else ""
