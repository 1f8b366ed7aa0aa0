"""The last 15 minutes of the counters, and each rollout's evidence, read every few seconds."""

import asyncio
import operator
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from skillway.errors import Blame
from skillway.v1 import figures_pb2 as pb
from skillway_router.rollouts import evidence
from skillway_router.rollouts.judge import Judge
from skillway_router.telemetry.counters import BOUNDS, OUTSIDE, UNKNOWN, Counters, Edge, Totals

STEP = 5.0
STEPS_KEPT = 180
RECENT_STEPS = 12

Subject = tuple[str, str | None]  # A service, and one of its versions or None for them all.
Reading = tuple[int, ...]  # The counts of a `Period`, in the order of `_COUNTS`, then the buckets.
_COUNTS = ("calls", "errors", "faults", "failed_attempts", "tokens")
_QUANTILES = {"p50_seconds": 0.5, "p95_seconds": 0.95, "p99_seconds": 0.99}


class _Mark(NamedTuple):
    """The counters at one moment. One that is dropped and starts again is a different key."""

    at: float
    totals: dict[Totals, Reading]
    edges: dict[Edge, tuple[int, int]]


@dataclass(frozen=True)
class Stretch:
    """What was counted between two moments. A subject that had no calls is left out."""

    end_time: float
    seconds: float
    figures: dict[Subject, dict[str, float]]

    def period(self, subject: Subject) -> pb.Period:
        period = pb.Period(seconds=self.seconds, **self.figures.get(subject, {}))  # type: ignore[arg-type]
        period.end_time.seconds = round(self.end_time)
        return period


class EvidenceTrail:
    """Of one rollout. It may last for days, so a full trail halves its detail to keep its start."""

    def __init__(self, rollout_id: str) -> None:
        self.kept = pb.EvidenceHistory(rollout_id=rollout_id)
        self._steps, self._stride = 0, 1

    def sample(self, judge: Judge) -> None:
        if self._steps % self._stride == 0:
            if len(self.kept.samples) == STEPS_KEPT:
                samples = self.kept.samples[::2]
                self.kept = pb.EvidenceHistory(rollout_id=self.kept.rollout_id, samples=samples)
                self._stride *= 2
            values = {it: evidence.weigh(it, judge.tally, judge.peers) for it in evidence.SIGNALS}
            self.kept.samples.add(values=values).time.GetCurrentTime()
        self._steps += 1


class History:
    def __init__(self, counters: Counters) -> None:
        self.steps: deque[Stretch] = deque(maxlen=STEPS_KEPT)
        self.trails: dict[str, EvidenceTrail] = {}  # By service. One outlasts its rollout.
        self._judges: Mapping[str, Judge] = {}
        self._counters = counters
        self._marks = deque([self._mark()], maxlen=RECENT_STEPS + 1)

    def follow(self, judges: Mapping[str, Judge]) -> None:
        """Sample the evidence of whichever rollouts are in `judges` at the time."""
        self._judges = judges

    async def run(self) -> None:
        while True:
            await asyncio.sleep(STEP)
            self.sample()

    def sample(self) -> None:
        self._counters.follow_catalog()
        self.steps.append(self._since(self._marks[-1]))
        self._marks.append(self._mark())
        self._sample_evidence()

    def recent(self) -> Stretch:
        return self._since(self._marks[0])

    def recent_edges(self) -> Iterator[pb.EdgeFigures]:
        for (caller, service), edge in sorted(self._counters.edges.items()):
            calls, errors = self._marks[0].edges.get(edge, (0, 0))
            if edge.calls > calls and service != UNKNOWN:
                yield pb.EdgeFigures(
                    caller="" if caller == OUTSIDE else caller,
                    service=service,
                    calls=edge.calls - calls,
                    errors=edge.errors - errors,
                )

    def _sample_evidence(self) -> None:
        for name, judge in self._judges.items():
            if name not in self.trails or self.trails[name].kept.rollout_id != judge.terms.id:
                self.trails[name] = EvidenceTrail(judge.terms.id)
            if not judge.terms.shadowing:
                self.trails[name].sample(judge)
        for name in [it for it in self.trails if self._counters.label(it) == UNKNOWN]:
            del self.trails[name]

    def _mark(self) -> _Mark:
        return _Mark(
            time.monotonic(),
            {each: _read(each) for each in self._counters.versions.values()},
            {each: (each.calls, each.errors) for each in self._counters.edges.values()},
        )

    def _since(self, mark: _Mark) -> Stretch:
        changes: dict[Subject, list[Reading]] = {}
        for (name, number), totals in self._counters.versions.items():
            now, then = _read(totals), mark.totals.get(totals)
            if any(change := tuple(map(operator.sub, now, then)) if then else now):
                changes[name, number] = [change]
                changes.setdefault((name, None), []).append(change)
        figures = {subject: _figures(each) for subject, each in changes.items()}
        return Stretch(time.time(), time.monotonic() - mark.at, figures)


def _read(totals: Totals) -> Reading:
    errors = totals.errors
    faults = sum(count for (_, blame), count in errors.items() if blame is not Blame.CALLER)
    counts = totals.calls, errors.total(), faults, totals.failed_attempts, totals.tokens
    return *counts, *totals.buckets


def _figures(readings: Iterable[Reading]) -> dict[str, float]:
    sums = list(map(sum, zip(*readings, strict=True)))
    figures: dict[str, float] = dict(zip(_COUNTS, sums, strict=False))
    if (cumulative := list(accumulate(sums[len(_COUNTS) :])))[-1]:
        figures |= {name: _quantile(share, cumulative) for name, share in _QUANTILES.items()}
    return figures


def _quantile(share: float, cumulative: list[int]) -> float:
    """By interpolation within a bucket, as Prometheus does it, so that the two agree."""
    rank = share * cumulative[-1]
    if (index := bisect_left(cumulative, rank)) == len(BOUNDS):
        return BOUNDS[-1]
    low, below = (BOUNDS[index - 1], cumulative[index - 1]) if index else (0.0, 0)
    return low + (BOUNDS[index] - low) * (rank - below) / (cumulative[index] - below)
