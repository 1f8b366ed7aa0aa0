"""Seeded rollouts on a simulated clock, under the real judge and under a fixed-window rule.

Both take the default steps on the same traffic: about 50 calls a second, of which stable fails 1%.
"""

import heapq
import itertools
import math
import multiprocessing
import random
import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, Protocol

from skillway import Contract
from skillway_router.config.model import BreakerPolicy
from skillway_router.config.rollout import RolloutPolicy
from skillway_router.fleet.breaker import Breaker
from skillway_router.rollouts import progress, transitions
from skillway_router.rollouts.judge import Judge
from skillway_router.rollouts.state import ServiceState

RATE = 50
BASE_ERRORS = 0.01
GIVE_UP_AFTER = 900.0
OUTAGE = (30.0, 60.0)
TIMEOUT = 10.0

Ending = Literal["rolled back", "promoted", "held"]
Done = Callable[[bool, float], bool]


@dataclass(frozen=True)
class Scenario:
    name: str
    rollouts: int
    canary_errors: float = BASE_ERRORS
    callers: int = 1
    outage: bool = False
    bursts: bool = False

    def attempt(self, canary: bool, now: float, rng: random.Random) -> tuple[bool, float]:
        """Whether an attempt fails, and how long it takes."""
        if self.outage and OUTAGE[0] <= now < OUTAGE[1]:
            return True, 0.005 if canary else TIMEOUT
        errors = (
            0.3 if self.bursts and now % 20 < 2 else self.canary_errors if canary else BASE_ERRORS
        )
        return rng.random() < errors, self.callers / RATE * rng.lognormvariate(-0.125, 0.5)


SCENARIOS = [
    Scenario("As good as stable", 1000),
    Scenario("The same, 64 in flight, error bursts on both", 1000, callers=64, bursts=True),
    Scenario("The same, 64 in flight, an outage of both", 1000, callers=64, outage=True),
    Scenario("2x the errors", 200, canary_errors=0.02),
    Scenario("5x the errors", 200, canary_errors=0.05),
    Scenario("Always fails", 200, canary_errors=1),
]


class Rule(Protocol):
    ending: Ending | None

    def send(self, now: float, draw: float | None) -> tuple[bool, Done]:
        """Whether an attempt goes to the canary, and what to tell when it ends.

        `draw` is None for a retry. `Done` takes whether it failed and the time, and
        returns whether to retry.
        """

    def tick(self, now: float) -> None:
        """Called once a second."""


class Judged:
    """The router's own judge, breakers and step rule, with one instance of each version."""

    def __init__(self) -> None:
        stable = Contract("skill", "1")
        change = transitions.start(
            ServiceState(),
            stable,
            Contract("skill", "2"),
            RolloutPolicy(),
            0,
            shadow=False,
            note="",
        )
        assert change.state.rollout
        self.ending: Ending | None = None
        self._judge = Judge(change.state.rollout, partial(setattr, self, "ending", "rolled back"))
        self._breakers = Breaker(), Breaker()
        self._policy = BreakerPolicy()

    def send(self, now: float, draw: float | None) -> tuple[bool, Done]:
        judge, (stable, candidate) = self._judge, self._breakers
        percent = judge.rollout.percent
        canary = draw is not None and draw * 100 < percent and judge.has_room
        if canary and candidate.resting and not candidate.probe_is_due(now):
            canary = stable.resting and not stable.probe_is_due(now)  # As a last resort.
        drawn = (
            draw is not None and not candidate.resting and (not stable.resting or percent == 100)
        )
        case = judge.open(
            canary, now, judge.draw(canary) if drawn else None, probe=candidate.resting
        )
        breaker = self._breakers[canary]
        ticket = breaker.admit(now)

        def done(failed: bool, at: float) -> bool:
            if failed:
                breaker.failed(ticket, self._policy, at)
            else:
                breaker.succeeded(ticket)
            judge.close(case, "error" if failed else "ok", at)
            return failed and canary

        return canary, done

    def tick(self, now: float) -> None:
        judge, rollout = self._judge, self._judge.rollout
        if any(each.resting for each in self._breakers) or progress.hindrance(
            rollout, judge.tally, now
        ):
            return
        if rollout.step + 1 == len(rollout.steps):
            self.ending = "promoted"
        else:
            judge.follow(
                transitions.next_step(ServiceState(), rollout, now).state.rollout or rollout
            )


class FixedWindow:
    """Checks the canary's error rate each minute, and rolls back after two bad checks."""

    LIMIT = 2 * BASE_ERRORS

    def __init__(self) -> None:
        self.ending: Ending | None = None
        self._steps = [step.percent for step in RolloutPolicy().steps]
        self._window: Counter[bool] = Counter()
        self._bad_checks = 0

    def send(self, now: float, draw: float | None) -> tuple[bool, Done]:
        canary = draw is not None and draw * 100 < self._steps[0]

        def done(failed: bool, at: float) -> bool:
            self._window[failed] += canary
            return failed and canary

        return canary, done

    def tick(self, now: float) -> None:
        if now % 60:
            return
        if self._window[True] > self.LIMIT * self._window.total():
            self._bad_checks += 1
        else:
            del self._steps[0]
        self._window.clear()
        self.ending = (
            "rolled back" if self._bad_checks == 2 else None if self._steps else "promoted"
        )


def simulate(
    scenario: Scenario, new_rule: Callable[[], Rule], seed: int
) -> tuple[Ending, int, int]:
    """How one rollout ends, the canary's calls until then, and its failures."""
    rule, rng, order = new_rule(), random.Random(seed), itertools.count()
    running: list[tuple[float, int, Done, bool]] = []
    calls = failures = 0
    now, next_tick, retry = 0.0, 1.0, False
    while not rule.ending and now < GIVE_UP_AFTER:
        while len(running) < scenario.callers:
            canary, done = rule.send(now, None if retry else rng.random())
            failed, seconds = scenario.attempt(canary, now, rng)
            calls, failures, retry = calls + canary, failures + (canary and failed), False
            heapq.heappush(running, (now + seconds, next(order), done, failed))
        now, _, done, failed = heapq.heappop(running)
        while next_tick <= now and not rule.ending:
            rule.tick(next_tick)
            next_tick += 1
        retry = not rule.ending and done(failed, now)
    return rule.ending or "held", calls, failures


def _summary(results: list[tuple[Ending, int, int]], *, healthy: bool) -> str:
    endings = Counter(ending for ending, _, _ in results)
    text = f"{endings['rolled back']:,} of {len(results):,}"
    text += f" ({endings['held']} more held)" if endings["held"] else ""
    caught = sorted(calls for ending, calls, _ in results if ending == "rolled back")
    if healthy or not caught:
        return f"{text} | "
    failures = statistics.median(failed for ending, _, failed in results if ending == "rolled back")
    p95 = caught[math.ceil(0.95 * len(caught)) - 1]
    return f"{text} | {statistics.median(caught):,.0f} ({p95:,}); {failures:,.0f} failed"


def report() -> bool:
    """Print the table, and return whether at most 1% of healthy rollouts were rolled back."""
    rules = (f"{rule}: rolled back | Its calls until then" for rule in ("Judge", "Fixed window"))
    print(f"\n| Canary | {' | '.join(rules)} |")
    print("| --- | --- | --- | --- | --- |")
    sound = True
    with multiprocessing.get_context("spawn").Pool() as pool:
        for scenario in SCENARIOS:
            healthy = scenario.canary_errors == BASE_ERRORS
            ours, theirs = (
                pool.map(partial(simulate, scenario, rule), range(scenario.rollouts))
                for rule in (Judged, FixedWindow)
            )
            cells = (_summary(results, healthy=healthy) for results in (ours, theirs))
            print(f"| {scenario.name} | {' | '.join(cells)} |", flush=True)
            false_alarms = sum(ending == "rolled back" for ending, _, _ in ours) if healthy else 0
            sound &= false_alarms <= 0.01 * scenario.rollouts
    return sound
