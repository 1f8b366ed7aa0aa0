"""Whether a step has been passed. No alarm is not proof of health: it takes enough good calls."""

import math

from skillway_router.rollouts.state import Rollout
from skillway_router.rollouts.tally import Counts, Tally, contrast

_TOLERATED_RATE = {"errors": 0.01, "flagged": 0.01, "rejected": 0.05, "slow": 0.25}


def hindrance(rollout: Rollout, tally: Tally, now: float) -> str | None:
    """Why the rollout must stay at this step, or None if it may go on."""
    step, counts = rollout.steps[rollout.step], tally.canary.judged.get(rollout.step, Counts())
    if (calls := counts.calls) < step.min_calls:
        return f"not enough data: {calls:,} of this step's {step.min_calls:,} calls"
    if worry := suspicion(rollout, tally):
        return worry
    # While a dependency is down, both versions fail alike, and the canary's own code goes untried.
    if (answered := calls - counts.errors - counts.rejected) < step.min_calls / 2:
        return f"not enough data: it has answered only {answered:,} of this step's {calls:,} calls"
    if (left := rollout.step_began + step.min_time - now) > 0:
        return f"no sign of harm in {calls:,} calls; this step has {math.ceil(left)} s to run"
    return None


def suspicion(rollout: Rollout, tally: Tally) -> str | None:
    """What cannot prove the canary worse, but is reason not to go on.

    The judge is blind at 100%, to failures that are not the canary's own, and to running calls.
    """
    canary, stable = tally.canary.judged.get(rollout.step, Counts()), tally.stable.all_judged()
    for count, tolerated in _TOLERATED_RATE.items():
        usual = getattr(stable, count) / max(1, stable.calls)
        if _clearly_above(getattr(canary, count), canary.calls, usual, tolerated):
            return f"holding: in this step {contrast(count, canary, stable)}"
    overdue, usual = tally.canary.overdue, tally.stable.overdue / max(1, stable.calls)
    if _clearly_above(overdue, canary.calls + overdue, usual, _TOLERATED_RATE["errors"]):
        return (
            f"holding: {overdue:,} of its calls are long overdue, against {tally.stable.overdue:,}"
        )
    return None


def _clearly_above(bad: int, calls: int, usual_rate: float, tolerated: float) -> bool:
    least_plausible = bad - 2 * math.sqrt(bad)  # Two standard deviations down.
    twice_as_bad = min(2 * usual_rate, (1 + usual_rate) / 2)  # Or else half as good.
    return least_plausible > calls * (twice_as_bad + tolerated)
