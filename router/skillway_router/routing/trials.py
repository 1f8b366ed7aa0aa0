"""Tells a rollout's judge about attempts on its two versions."""

from dataclasses import dataclass

from skillway.errors import (
    Blame,
    Cancelled,
    DeadlineExceeded,
    MeshError,
    OutcomeUnknown,
    Unavailable,
)
from skillway_router.fleet.instance import Instance
from skillway_router.fleet.version import Version
from skillway_router.rollouts.judge import Case, Judge, Outcome
from skillway_router.routing.itinerary import Itinerary, Stop


@dataclass(slots=True)
class Trial:
    judge: Judge
    case: Case
    instance: Instance
    reserve: float  # Seconds to keep back, so that stable can still answer if the canary hangs.

    def end(self, error: MeshError | None, flagged: bool, now: float) -> None:
        if error is None:
            self.judge.close(self.case, "flagged" if flagged else "ok", now)
        else:
            lost = self.instance if isinstance(error, OutcomeUnknown) else None
            self.judge.close(self.case, _outcome(error), now, lost)


def begin(itinerary: Itinerary, stop: Stop, now: float) -> Trial | None:
    version, instance = stop
    call, mesh = itinerary.call, itinerary.mesh
    judge = mesh.traffic.judges.get(version.name)
    if not judge or call.request.version or call.run.is_shadow:
        return None
    terms = judge.terms
    canary = version.number == terms.candidate
    if not canary and version.number != terms.stable:
        return None
    other = mesh.catalog.version(version.name, terms.stable if canary else terms.candidate)
    healthy, has_rival = version.healthy, other is not None and other.healthy
    # Unless both are healthy, the canary's real share is not the weight that the judge assumes.
    as_dealt = healthy and terms.share and (has_rival or (canary and terms.share == 1))
    draw = None
    if as_dealt and len(itinerary.tried) == 1 and version is itinerary.chosen:
        if itinerary.drawn:
            call.run.draws[version.name] = judge.draw(canary, call.sticky_key)
        draw = call.run.draws.get(version.name)
    case = judge.open(canary, now, draw, probe=not healthy)
    reserve = _reserve(itinerary, version, other, now) if canary and other and has_rival else 0
    return Trial(judge, case, instance, reserve)


def _reserve(itinerary: Itinerary, canary: Version, stable: Version, now: float) -> float:
    call = itinerary.call
    if call.request.emit or canary.contract.is_agent or not itinerary.is_repeatable(canary):
        return 0
    if call.passage and not call.passage.is_unary:
        return 0
    left = call.deadline - now
    # Only when the canary keeps at least as long, which makes its timeout a hang.
    reserve = max(2 * stable.slowest_lately(), left / 10, 0.1)
    return reserve if reserve <= left / 2 else 0


def _outcome(error: MeshError) -> Outcome:
    if error.blame is Blame.BACKEND:
        return "error"
    if isinstance(error, Cancelled | DeadlineExceeded) and error.blame is Blame.CALLER:
        return "abandoned"
    return "not run" if isinstance(error, Unavailable) and not error.started else "rejected"
