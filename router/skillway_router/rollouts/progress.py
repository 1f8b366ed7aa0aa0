"""Whether a step has been passed. No alarm is not proof of health: it takes enough good calls."""

import math

from skillway_router.rollouts.judge import contrast
from skillway_router.rollouts.state import Rollout
from skillway_router.rollouts.tally import Counts, Tally

_TOLERATED_RATE = {"errors": 0.01, "flagged": 0.01, "rejected": 0.05, "slow": 0.25}


def hindrance(rollout: Rollout, tally: Tally, now: float) -> str | None:
    """Why the rollout must stay at this step, or None if it may go on."""
    step = rollout.steps[rollout.step]
    canary, stable = tally.canary.judged.get(rollout.step, Counts()), tally.stable.all_judged()
    if canary.calls < step.min_calls:
        return f"not enough data: {canary.calls:,} of this step's {step.min_calls:,} calls"
    # The judge is blind at 100%, with nothing to compare, and to failures that are not the
    # canary's own. Those cannot prove it worse, but they are reason not to promote it.
    for count, tolerated in _TOLERATED_RATE.items():
        bad = getattr(canary, count)
        usual = getattr(stable, count) / max(1, stable.calls)
        if (bad - 2 * math.sqrt(bad)) / canary.calls > min(2 * usual, (1 + usual) / 2) + tolerated:
            return f"holding: in this step {contrast(count, canary, stable)}"
    if (left := rollout.step_began + step.min_time - now) > 0:
        return (
            f"no sign of harm in {canary.calls:,} calls; this step has {math.ceil(left)} s to run"
        )
    return None
