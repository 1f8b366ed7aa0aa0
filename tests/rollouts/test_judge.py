"""The conditions that the judge's false-alarm rate depends on."""

import itertools

import pytest

from skillway import Contract
from skillway_router.config.rollout import RolloutPolicy
from skillway_router.rollouts import evidence, progress, tally, transitions
from skillway_router.rollouts.judge import Judge
from skillway_router.rollouts.state import ServiceState

CLOCK = itertools.count()


def new_judge(**policy):
    policy = RolloutPolicy(**{"warm_up_calls": 0, **policy})
    contracts = Contract("a", "1"), Contract("a", "2")
    change = transitions.start(ServiceState(), *contracts, policy, 0, shadow=False, note="")
    judge = Judge(change.state.rollout)
    call(judge, True, "ok", drawn=False)
    return judge


def begin(judge, canary, *, drawn=True, sticky_key="", draw=None, probe=False, at=None):
    draw = draw or (judge.draw(canary, sticky_key) if drawn else None)
    return judge.open(canary, next(CLOCK) if at is None else at, draw, probe=probe)


def end(judge, case, outcome, seconds=0.01, lost=None):
    judge.close(case, outcome, case.began + seconds, lost)


def call(judge, canary, outcome, times=1, seconds=0.01, lost=None, **case):
    for _ in range(times):
        end(judge, begin(judge, canary, **case), outcome, seconds, lost)


def weight(judge, signal="errors"):
    return evidence.weigh(signal, judge.pooled)


def test_the_evidence_is_the_mean_of_the_likelihood_ratios():
    judge = new_judge()
    call(judge, True, "error", 2)
    call(judge, False, "error")

    assert weight(judge) == pytest.approx(
        sum(r**2 / (0.1 * r + 0.9) ** 3 for r in (2, 5, 20, 100)) / 4
    )
    assert sum(
        1 / evidence.threshold(signal, 0.01) for signal in evidence.SIGNALS
    ) == pytest.approx(0.01)


def test_outcomes_are_heard_in_the_order_of_assignment():
    judge = new_judge()
    cases = [begin(judge, number % 10 == 9) for number in range(64)]

    for case in sorted(cases, key=lambda case: not case.canary):
        end(judge, case, "error", 0.01)

    assert not judge.alarm
    assert weight(judge) < 1


def test_a_call_is_weighed_by_the_share_that_it_was_assigned_under():
    judge = new_judge()
    cases = [begin(judge, True) for _ in range(3)]
    judge.follow(judge.rollout.model_copy(update={"percent": 100}))

    for case in cases:
        end(judge, case, "error", 0.01)

    assert judge.alarm == "3 of 3 calls failed, against 0 of 0"


@pytest.mark.parametrize("case", [{"sticky_key": "one user"}, {"lost": "one instance"}])
def test_a_sticky_key_and_a_lost_instance_each_count_once(case):
    judge, once = new_judge(), new_judge()

    call(judge, True, "error", 50, **case)
    call(once, True, "error")

    assert weight(judge) == pytest.approx(weight(once))


def test_a_sticky_key_counts_once_across_routers_too():
    one = new_judge()
    other = Judge(one.rollout)
    for judge in (one, other):
        call(judge, True, "error", sticky_key="one user")
    alone = weight(one)

    one.peers = tally.from_documents([tally.to_document(other.tally)])

    assert weight(one) == alone > 1


def test_the_warm_up_retries_and_the_callers_failures_are_left_out():
    judge = new_judge(warm_up_calls=5)

    call(judge, True, "error", 5)
    call(judge, True, "error", 5, drawn=False)
    for outcome in ("rejected", "abandoned", "not run"):
        call(judge, True, outcome, 5)

    assert weight(judge) == 1
    assert judge.tally.canary.errors == 10


def test_slow_means_well_beyond_what_stable_took_earlier():
    judge = new_judge()
    call(judge, True, "ok", 9, seconds=9)
    call(judge, False, "ok", 30, seconds=0.1)
    call(judge, True, "ok", 9, seconds=0.14)
    assert weight(judge, "slow") == 1

    call(judge, True, "ok", 4, seconds=0.16)

    assert judge.alarm == "4 of 22 calls were slow, against 0 of 30"


def test_one_pause_that_slows_many_calls_at_once_is_one_piece_of_evidence():
    judge = new_judge()
    call(judge, False, "ok", 30)
    now = next(CLOCK)

    for case in [begin(judge, True, at=now + number / 1000) for number in range(20)]:
        end(judge, case, "ok", 0.5)

    assert 1 < weight(judge, "slow") < 10


def test_callers_who_give_up_on_a_hung_stable_do_not_leave_the_canary_to_blame():
    judge = new_judge()
    call(judge, False, "ok", 30)

    for _ in range(10):
        call(judge, False, "abandoned", 9, seconds=5)
        call(judge, True, "error")

    assert not judge.alarm


@pytest.mark.parametrize(("stable", "condemned"), [("ok", True), ("error", False), (None, False)])
def test_two_failed_probes_condemn_only_while_stable_is_seen_to_be_well(stable, condemned):
    judge = new_judge()
    call(judge, False, "ok", 30)

    for probe in range(2):
        assert not judge.alarm, probe
        call(judge, True, "error", drawn=False, probe=True)
        confirming = begin(judge, False, drawn=False)
        if stable:
            end(judge, confirming, stable, 0.01)

    assert bool(judge.alarm) == condemned


def test_calls_that_fail_on_both_versions_do_not_pass_a_step():
    judge = new_judge(min_calls=10, min_time=60)

    for canary in (True, False):
        call(judge, canary, "rejected", 20)

    assert "answered only 0" in progress.hindrance(judge.rollout, judge.pooled, 999)


def test_a_step_needs_both_its_calls_and_its_time():
    judge = new_judge(min_calls=10, min_time=60)

    call(judge, True, "ok", 9)
    assert progress.hindrance(judge.rollout, judge.pooled, 999).startswith("not enough data")
    call(judge, True, "ok")
    assert "1 s to run" in progress.hindrance(judge.rollout, judge.pooled, 59)
    assert progress.hindrance(judge.rollout, judge.pooled, 60) is None


def test_at_100_percent_failures_hold_the_promotion_though_nothing_can_be_proved():
    judge = new_judge(steps=[10, 100], min_calls=10)
    call(judge, False, "ok", 100)
    judge.follow(judge.rollout.model_copy(update={"step": 1, "percent": 100}))

    call(judge, True, "ok", 70)
    call(judge, True, "error", 30)

    assert not judge.alarm
    hindrance = progress.hindrance(judge.rollout, judge.pooled, 999)
    assert hindrance == "holding: in this step 30 of 100 calls failed, against 0 of 100"


def test_a_run_counts_once_by_its_first_bad_outcome_whichever_call_that_is():
    judge, once = new_judge(), new_judge()
    run = judge.draw(True)

    call(judge, True, "ok", draw=run)
    call(judge, True, "error", 20, draw=run)
    call(once, True, "error")

    assert weight(judge) == pytest.approx(weight(once))


def test_keys_that_keep_returning_pass_a_step():
    judge = new_judge(min_calls=10)

    call(judge, True, "ok", 10, sticky_key="a regular")

    assert progress.hindrance(judge.rollout, judge.pooled, 999) is None
