"""Watches one rollout's calls on one router, and raises the alarm. It does no I/O."""

import hashlib
import math
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from typing import Literal

from skillway_router.rollouts import evidence
from skillway_router.rollouts.probes import ProbeWatch
from skillway_router.rollouts.state import Rollout
from skillway_router.rollouts.tally import BadOutcome, Counts, Side, Signal, Tally, pool

_SLOW_QUANTILE = 0.95
_SLOW_MARGIN = 0.002  # Seconds. A smaller difference may be nothing but a further machine.
_FEWEST_SAMPLES = 20
_TIMING_GAP = 0.1
_KEY_BITS = 2**24
_CALLS_ON_TRUST = 3


Outcome = Literal[
    "ok",
    "flagged",  # It answered, and reported that the answer was bad.
    "error",  # The version's own failure.
    "rejected",  # It failed, through the caller's fault or a dependency's.
    "abandoned",  # The caller stopped waiting.
    "not run",
]


class Case:
    """One attempt on either version. Most are unremarkable, and keep these defaults."""

    probe = False
    token: int | None = None
    step: int | None = None  # Set if it is judged, and the next two with it.
    share = 0.0
    slow_after = math.inf
    timed = False
    key: str | None = None
    signals: tuple[Signal, ...] = ()
    lost: Hashable = None

    def __init__(self, canary: bool) -> None:
        self.canary = canary


class Judge:
    def __init__(self, rollout: Rollout, on_alarm: Callable[[], None] = lambda: None) -> None:
        self.rollout = rollout
        self.tally = Tally()
        self.peers = Tally()
        self.alarm: str | None = None
        self._on_alarm = on_alarm
        self._probes = ProbeWatch()
        # Judged cases that are open, or bad and behind an open one, in order of assignment.
        self._docket: OrderedDict[Case, None] = OrderedDict()
        self._waiting = 0  # The bad ones.
        self._assigned = 0
        self._open_on_canary = 0
        self._has_answered = False
        self._stable_latencies: deque[float] = deque(maxlen=256)
        self._slow_after = math.inf
        self._next_timing = -math.inf
        self._next_rethink = 0
        self._keys_seen: bytearray | None = None
        self._lost: deque[Hashable] = deque(maxlen=64)

    @property
    def pooled(self) -> Tally:
        return pool([self.tally, self.peers])

    @property
    def has_room(self) -> bool:
        """Until the canary has answered once, it gets a few calls at a time, whatever the load."""
        return self._has_answered or self._open_on_canary < _CALLS_ON_TRUST

    def open(
        self, canary: bool, now: float, *, drawn: bool, probe: bool = False, sticky_key: str = ""
    ) -> Case:
        """`drawn`: a run's first attempt, sent by the weights while both versions were healthy."""
        case, rollout = Case(canary), self.rollout
        drawn = drawn and (self.has_room or bool(sticky_key))  # A key goes its way regardless.
        if canary:
            self._open_on_canary += 1
            case.probe = probe
        elif self._probes.unconfirmed:
            case.token = self._probes.confirm()
        self._assigned += drawn
        if not drawn or self._assigned <= rollout.warm_up_calls:
            return case
        if sticky_key:
            case.key = self._first_sight_of(sticky_key)
            if not case.key:
                return case
        # One pause of a process slows every call that is on it, and would pass for many pieces of
        # evidence. So only calls that are some way apart are timed, whichever version they get.
        if now >= self._next_timing:
            case.timed, self._next_timing = True, now + _TIMING_GAP
            if self._slow_after == math.inf or self._assigned >= self._next_rethink:
                self._slow_after, self._next_rethink = self._slow_threshold(), self._assigned + 32
        case.step, case.share, case.slow_after = (
            rollout.step,
            rollout.percent / 100,
            self._slow_after,
        )
        self._docket[case] = None
        return case

    def close(self, case: Case, outcome: Outcome, seconds: float, lost: Hashable = None) -> None:
        """Every case must be closed. `lost` is the instance, if the error was the loss of it."""
        side = self.tally.canary if case.canary else self.tally.stable
        if case.canary:
            self._open_on_canary -= 1
            self._has_answered |= outcome in ("ok", "flagged", "rejected")
        if outcome != "not run":
            self._note(case, side, outcome, seconds)
        if case.step is None:
            return
        self._count(
            case,
            side.judged.get(case.step) or side.judged.setdefault(case.step, Counts()),
            outcome,
            seconds,
        )
        if case.signals:
            case.lost = lost
            self._waiting += 1
        else:
            del self._docket[case]
        if self._waiting:
            self._hear_in_order()

    def review(self) -> None:
        """Consider the evidence again, as when other routers' has arrived."""
        self._has_answered |= bool(self.peers.canary.latencies)
        for signal in evidence.SIGNALS:
            self._weigh(signal)

    def _first_sight_of(self, sticky_key: str) -> str | None:
        """A key's calls all go one way, so only its first is news. A clash just skips a key."""
        digest = hashlib.blake2b(f"{self.rollout.id}{sticky_key}".encode(), digest_size=8).digest()
        self._keys_seen = seen = self._keys_seen or bytearray(_KEY_BITS // 8)
        byte, bit = divmod(int.from_bytes(digest) % _KEY_BITS, 8)
        if seen[byte] >> bit & 1:
            return None
        seen[byte] |= 1 << bit
        return digest.hex()

    def _slow_threshold(self) -> float:
        if len(earlier := sorted(self._stable_latencies)) < _FEWEST_SAMPLES:
            return math.inf
        high = earlier[int(_SLOW_QUANTILE * (len(earlier) - 1))]
        return max(high * self.rollout.slow_factor, high + _SLOW_MARGIN)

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
            self._stable_latencies.append(seconds)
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
            for signal in case.signals:
                evidence.record(self.tally, BadOutcome(signal, case.canary, case.share), case.key)
                if case.canary:
                    self._weigh(signal)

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


_WORDS = {
    "errors": "failed",
    "slow": "were slow",
    "flagged": "reported a bad outcome",
    "rejected": "ended in the caller's or a dependency's error",
}


def contrast(count: str, canary: Counts, stable: Counts) -> str:
    return (
        f"{getattr(canary, count):,} of {canary.calls:,} calls {_WORDS[count]}, "
        f"against {getattr(stable, count):,} of {stable.calls:,}"
    )
