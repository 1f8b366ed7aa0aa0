"""An anytime-valid test that the canary is worse, which may be consulted after every call.

If the canary gets share w of the calls and is no worse, each bad outcome is the canary's with
probability at most w. Against that, suppose that it is r times as bad. The ratio of the two
likelihoods is then a bet that cannot be expected to grow while the canary is sound, and so is its
mean over several r. By Ville's inequality, it ever reaches 1/alpha with probability at most alpha.

The idea is from Lindon and Malek, arXiv 2011.03567; this is a one-sided form.
"""

import math
from collections import Counter

from skillway_router.rollouts.tally import BadOutcome, Signal, Tally

RATIOS = (2, 5, 20, 100)
# How the false-alarm rate is shared out.
SIGNALS: dict[Signal, float] = {"errors": 0.5, "slow": 0.25, "flagged": 0.25}
MAX_KEYED = 1000


def record(tally: Tally, outcome: BadOutcome, key: str | None) -> None:
    if key and len(tally.keyed) < MAX_KEYED:
        tally.keyed[f"{key} {outcome.signal}"] = outcome
    else:
        logs = tally.logs.setdefault(outcome.signal, dict.fromkeys(RATIOS, 0.0))
        for ratio in RATIOS:
            logs[ratio] += _log_factor(outcome, ratio)


def weigh(signal: Signal, *tallies: Tally) -> float:
    """The evidence of all the tallies together. It starts at 1."""
    keyed = Counter({key: each for tally in tallies for key, each in tally.keyed.items()}.values())

    def log_evidence(ratio: int) -> float:
        return sum(tally.logs.get(signal, {}).get(ratio, 0) for tally in tallies) + sum(
            times * _log_factor(each, ratio)
            for each, times in keyed.items()
            if each.signal == signal
        )

    return sum(math.exp(min(log_evidence(ratio), 100)) for ratio in RATIOS) / len(RATIOS)


def threshold(signal: Signal, false_alarm_rate: float) -> float:
    return 1 / (false_alarm_rate * SIGNALS[signal])


def _log_factor(outcome: BadOutcome, ratio: int) -> float:
    return math.log(
        (ratio if outcome.on_canary else 1) / (outcome.share * ratio + 1 - outcome.share)
    )
