import pytest

from skillway_router.config.model import BreakerPolicy
from skillway_router.fleet.breaker import Breaker

POLICY = BreakerPolicy(cooldown=10, max_cooldown=30)


@pytest.fixture
def tripped():
    breaker = Breaker()
    breaker.straggler = breaker.admit(0)
    for _ in range(3):
        breaker.failed(breaker.admit(0), POLICY, 0)
    assert breaker.resting
    return breaker


def test_there_is_one_probe_for_each_cooldown_even_if_it_never_reports(tripped):
    assert not tripped.probe_is_due(9)
    assert tripped.probe_is_due(10)

    tripped.admit(10)

    assert not tripped.probe_is_due(19)
    assert tripped.probe_is_due(20)


def test_each_failed_probe_doubles_the_cooldown_up_to_its_limit(tripped):
    probes = []
    for now in range(100):
        if tripped.probe_is_due(now):
            probes.append(now)
            tripped.failed(tripped.admit(now), POLICY, now)

    assert probes == [10, 30, 60, 90]


def test_a_call_admitted_before_it_opened_cannot_close_it(tripped):
    tripped.succeeded(tripped.straggler)

    assert tripped.resting


def test_calls_of_last_resort_do_not_put_off_the_probe_and_can_close_it(tripped):
    tripped.failed(tripped.admit(5), POLICY, 5)
    assert tripped.probe_is_due(10)

    tripped.succeeded(tripped.admit(6))
    assert not tripped.resting


def test_failures_from_before_a_recovery_do_not_count_after_it(tripped):
    tripped.succeeded(tripped.admit(10))

    for _ in range(3):
        tripped.failed(tripped.straggler, POLICY, 11)

    assert not tripped.resting
