"""Watches one rollout's calls on one router, and raises the alarm. It does no I/O."""

import hashlib
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from skillway_router.rollouts import evidence
from skillway_router.rollouts.pace import Pace
from skillway_router.rollouts.probes import ProbeWatch
from skillway_router.rollouts.state import Rollout
from skillway_router.rollouts.tally import BadOutcome, Counts, Side, Signal, Tally, contrast, pool

_CALLS_ON_TRUST = 3
_OVERDUE = 3  # Times as long as is slow.
_MAX_KEYS = 100_000


Outcome = Literal[
    "ok",
    "flagged",  # It answered, and reported that the answer was bad.
    "error",  # The version's own failure.
    "rejected",  # It failed, through the caller's fault or a dependency's.
    "abandoned",  # The caller stopped waiting.
    "not run",
]


class Terms(NamedTuple):
    """What every call reads of a rollout, which is several times quicker from here."""

    id: str
    stable: str
    candidate: str
    share: float
    step: int
    warm_up_calls: int
    shadowing: bool


@dataclass(slots=True, eq=False)
class Draw:
    """One deal of the weights, which a run's later calls follow. They are one piece of evidence."""

    terms: Terms
    canary: bool
    key: str | None = None  # A sticky key's runs all go one way, so they are one piece as well.
    counted: tuple[Signal, ...] = ()


@dataclass(slots=True, eq=False)
class Case:
    """One attempt on either version."""

    canary: bool
    began: float
    draw: Draw | None  # Set if it is judged.
    step: int
    slow_after: float
    timed: bool = False
    probe: bool = False
    token: int | None = None
    signals: tuple[Signal, ...] = ()
    lost: Hashable = None


class Judge:
    def __init__(self, rollout: Rollout, on_alarm: Callable[[], None] = lambda: None) -> None:
        self.follow(rollout)
        self.tally = Tally()
        self.peers = Tally()
        self.alarm: str | None = None
        self._on_alarm = on_alarm
        self._probes = ProbeWatch()
        # Judged cases that are open, or bad and behind an open one, in order of assignment.
        self._docket: OrderedDict[Case, None] = OrderedDict()
        self._waiting = 0  # The bad ones.
        self._draws = 0
        self._open_on_canary = 0
        self._has_answered = False
        self._pace = Pace(rollout.slow_factor)
        self._keys_counted: set[str] = set()
        self._lost: deque[Hashable] = deque(maxlen=64)

    def follow(self, rollout: Rollout) -> None:
        """Take the rollout as it now stands."""
        self.rollout = rollout
        share, shadowing = rollout.percent / 100, rollout.phase == "shadowing"
        self.terms = Terms(
            rollout.id,
            rollout.stable,
            rollout.candidate,
            share,
            rollout.step,
            rollout.warm_up_calls,
            shadowing,
        )

    @property
    def pooled(self) -> Tally:
        return pool([self.tally, self.peers])

    @property
    def has_room(self) -> bool:
        """Until the canary has answered once, it gets a few calls at a time, whatever the load."""
        return self._has_answered or self._open_on_canary < _CALLS_ON_TRUST

    def draw(self, canary: bool, sticky_key: str = "") -> Draw | None:
        """Note that the weights have sent a run one way. None if the run is not to be judged."""
        if not (sticky_key or self.has_room):  # A key goes its way regardless.
            return None
        self._draws += 1
        if self._draws <= self.terms.warm_up_calls:
            return None
        draw = Draw(self.terms, canary)
        if sticky_key:
            salted = f"{self.terms.id}{sticky_key}".encode()
            draw.key = hashlib.blake2b(salted, digest_size=8).hexdigest()
        return draw

    def open(self, canary: bool, now: float, draw: Draw | None, *, probe: bool = False) -> Case:
        """Give `draw` for a call's first attempt, made while both versions are healthy."""
        terms, pace = self.terms, self._pace
        if draw and (draw.canary != canary or draw.terms.id != terms.id):
            draw = None  # The run has moved to the other version, or began in another rollout.
        if timed := draw is not None and now >= pace.next_sample:
            pace.sample(now)
        case = Case(canary, now, draw, terms.step, pace.slow_after, timed)
        if draw:
            self._docket[case] = None
        if canary:
            self._open_on_canary += 1
            case.probe = probe
        elif self._probes.unconfirmed:
            case.token = self._probes.confirm()
        return case

    def close(self, case: Case, outcome: Outcome, now: float, lost: Hashable = None) -> None:
        """Every case must be closed. `lost` is the instance, if the error was the loss of it."""
        side, seconds = self.tally.canary if case.canary else self.tally.stable, now - case.began
        if case.canary:
            self._open_on_canary -= 1
            self._has_answered |= outcome in ("ok", "flagged", "rejected")
        if outcome != "not run":
            self._note(case, side, outcome, seconds)
        if case.draw is None:
            return
        counts = side.judged.get(case.step) or side.judged.setdefault(case.step, Counts())
        self._count(case, counts, outcome, seconds)
        if case.signals:
            case.lost = lost
            self._waiting += 1
        else:
            del self._docket[case]
        if self._waiting:
            self._hear_in_order()

    def count_overdue(self, now: float) -> None:
        """A call that hangs has no outcome until its deadline, which may outlast the rollout."""
        cutoff = now - _OVERDUE * self._pace.slow_after
        overdue = [case for case in self._docket if case.began < cutoff and not case.signals]
        self.tally.canary.overdue = sum(case.canary for case in overdue)
        self.tally.stable.overdue = len(overdue) - self.tally.canary.overdue

    def review(self) -> None:
        """Consider the evidence again, as when other routers' has arrived."""
        self._has_answered |= bool(self.peers.canary.latencies)
        for signal in evidence.SIGNALS:
            self._weigh(signal)

    def _note(self, case: Case, side: Side, outcome: Outcome, seconds: float) -> None:
        """What every attempt tells, judged or not."""
        side.calls += 1
        if ok := outcome in ("ok", "flagged"):
            side.add_latency(seconds)
        elif outcome == "error":
            side.errors += 1
        else:
            return
        probes = self._probes
        if case.canary:
            probes.canary_ended(ok=ok, probe=case.probe)
            return
        if ok:
            self._pace.stable_latencies.append(seconds)
        probes.stable_ended(case.token, ok=ok)
        if probes.failed_probes and probes.condemns:
            failures = f"{probes.stable_failures:,} of {probes.stable_calls:,}"
            self._raise_alarm(
                f"it failed until it was rested, then failed {probes.failed_probes} probes, "
                f"while {failures} calls failed on {self.rollout.stable}"
            )

    def _count(self, case: Case, counts: Counts, outcome: Outcome, seconds: float) -> None:
        slow = seconds > case.slow_after
        if outcome == "not run" or (outcome == "abandoned" and not slow):
            return
        counts.calls += 1
        if outcome == "error":
            counts.errors += 1
            case.signals = ("errors",)
            return
        if slow:
            counts.slow += 1
            case.signals = ("slow",) if case.timed else ()
        if outcome == "flagged":
            counts.flagged += 1
            case.signals += ("flagged",)
        elif outcome == "rejected":
            counts.rejected += 1
        elif outcome == "abandoned" and not case.canary:
            # In a shared outage, callers who give up on stable must not leave the canary alone
            # with the blame. This only ever weighs in the canary's favour.
            case.signals += ("errors",)

    def _hear_in_order(self) -> None:
        """In order of completion, a canary that fails fast would seem to be failing alone."""
        while self._docket and (case := next(iter(self._docket))).signals:
            del self._docket[case]
            self._waiting -= 1
            if case.lost is not None:
                if case.lost in self._lost:
                    continue
                self._lost.append(case.lost)
            assert case.draw
            for signal in case.signals:
                if self._is_news(case.draw, signal):
                    outcome = BadOutcome(signal, case.canary, case.draw.terms.share)
                    evidence.record(self.tally, outcome, case.draw.key)
                    if case.canary:
                        self._weigh(signal)

    def _is_news(self, draw: Draw, signal: Signal) -> bool:
        """Only the first bad outcome of a run or a key is, whichever of its calls that falls on."""
        if signal in draw.counted:
            return False
        draw.counted += (signal,)
        if draw.key:
            if (mark := draw.key + signal) in self._keys_counted or len(
                self._keys_counted
            ) >= _MAX_KEYS:
                return False
            self._keys_counted.add(mark)
        return True

    def _weigh(self, signal: Signal) -> None:
        limit = evidence.threshold(signal, self.rollout.false_alarm_rate)
        if not self.alarm and evidence.weigh(signal, self.tally, self.peers) >= limit:
            pooled = self.pooled
            self._raise_alarm(
                contrast(signal, pooled.canary.all_judged(), pooled.stable.all_judged())
            )

    def _raise_alarm(self, reason: str) -> None:
        if not self.alarm:
            self.alarm = reason
            self._on_alarm()
