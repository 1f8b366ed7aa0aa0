"""One router's running totals for a rollout. Totals add, so routers can pool theirs.

These classes are a stored format. Add fields with defaults, and migrate anything else.
"""

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter

Signal = Literal["errors", "slow", "flagged"]
T = TypeVar("T")

_BUCKETS_PER_DOUBLING = 4


@dataclass(slots=True)
class Counts:
    calls: int = 0
    errors: int = 0
    slow: int = 0
    flagged: int = 0
    rejected: int = 0  # Failed, but not through the version's own fault.


@dataclass(slots=True)
class Side:
    """One of the two versions."""

    calls: int = 0
    errors: int = 0
    overdue: int = 0  # Calls that are running now, long past the time that is slow.
    latencies: dict[int, int] = field(default_factory=dict)
    judged: dict[int, Counts] = field(default_factory=dict)  # By step.

    def add_latency(self, seconds: float) -> None:
        bucket = int(_BUCKETS_PER_DOUBLING * math.log2(seconds * 1e6 + 1) + 0.5)
        self.latencies[bucket] = self.latencies.get(bucket, 0) + 1

    def quantile(self, fraction: float) -> float:
        remaining = fraction * sum(self.latencies.values())
        for bucket, calls in sorted(self.latencies.items()):
            if (remaining := remaining - calls) <= 0:
                return math.pow(2, bucket / _BUCKETS_PER_DOUBLING) / 1e6
        return 0

    def all_judged(self) -> Counts:
        return _total(self.judged.values(), Counts())


@dataclass(frozen=True, slots=True)
class BadOutcome:
    signal: Signal
    on_canary: bool
    share: float  # The canary's, when the call was assigned.


@dataclass(slots=True)
class Shadow:
    compared: int = 0
    differed: int = 0
    failed: int = 0
    skipped: int = 0
    fields: dict[str, int] = field(default_factory=dict)


@dataclass(slots=True)
class Tally:
    stable: Side = field(default_factory=Side)
    canary: Side = field(default_factory=Side)
    # The logarithm of the evidence, for each signal and supposed rate ratio.
    logs: dict[Signal, dict[int, float]] = field(default_factory=dict)
    # Kept apart, by a hash of their sticky key, so that a key which two routers saw counts once.
    keyed: dict[str, BadOutcome] = field(default_factory=dict)
    shadow: Shadow = field(default_factory=Shadow)


_WORDS = {
    "errors": "failed",
    "slow": "were slow",
    "flagged": "reported a bad outcome",
    "rejected": "were refused, or failed through a caller or dependency",
}


def contrast(count: str, canary: Counts, stable: Counts) -> str:
    return (
        f"{getattr(canary, count):,} of {canary.calls:,} calls {_WORDS[count]}, "
        f"against {getattr(stable, count):,} of {stable.calls:,}"
    )


_ADAPTER = TypeAdapter(Tally)


def to_document(tally: Tally) -> dict[str, Any]:
    document: dict[str, Any] = _ADAPTER.dump_python(tally, mode="json")
    return document


def from_documents(documents: Iterable[dict[str, Any]]) -> Tally:
    return pool(map(_ADAPTER.validate_python, documents))


def pool(tallies: Iterable[Tally]) -> Tally:
    return _total(tallies, Tally())


def _total(parts: Iterable[T], total: T) -> T:
    for part in parts:
        total = _add(total, part)
    return total


def _add(one: Any, other: Any) -> Any:
    if one is None or other is None or isinstance(one, BadOutcome):
        return other if one is None else one
    if isinstance(one, dict):
        return {key: _add(one.get(key), other.get(key)) for key in one | other}
    if not isinstance(one, int | float):
        names = (each.name for each in dataclasses.fields(one))
        return type(one)(*(_add(getattr(one, name), getattr(other, name)) for name in names))
    return one + other
