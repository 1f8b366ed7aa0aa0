"""A route's rate limit."""

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from grpc_status import rpc_status
from hypothesis import given
from hypothesis import strategies as st

from skillway.config.policy import RateLimit
from skillway.v1 import router_pb2, router_pb2_grpc
from skillway_router.access.rates import Rates
from support.keys import secure
from support.stage import failure, nested


def limit(burst, policy="global"):
    return {"rate_limit": {"requests_per_minute": 0.1, "burst_capacity": burst, "policy": policy}}


def take(rates, rule, now, user=""):
    """0 if the call is let in, and otherwise how long it is told to wait."""
    if refusal := rates.refusal("main", rule, user, now):
        return refusal.retry_after
    rates.spend("main", rule, user, now)
    return 0


def test_a_burst_passes_and_then_the_steady_rate():
    rates, rule = Rates(), RateLimit(requests_per_minute=120, burst_capacity=3)

    assert [take(rates, rule, 0) for _ in range(4)] == [0, 0, 0, 0.5]
    assert [take(rates, rule, now) for now in (0.25, 0.5, 0.5)] == [0.25, 0, 0.5]
    assert [take(rates, rule, 3600) for _ in range(4)] == [0, 0, 0, 0.5]


@given(st.lists(st.floats(0, 5), max_size=80), st.floats(1, 600), st.integers(1, 5))
def test_no_more_get_in_than_the_limit_allows_and_the_stated_wait_is_enough(gaps, rate, burst):
    rates, rule = Rates(), RateLimit(requests_per_minute=rate, burst_capacity=burst)
    now, admitted = 0, []
    for gap in gaps:
        now += gap
        if wait := take(rates, rule, now):
            assert not rates.refusal("main", rule, "", now + wait + 1e-6)
        else:
            admitted.append(now)
            for count, since in enumerate(reversed(admitted), 1):
                assert count <= burst + (now - since) * rate / 60 + 1e-6


def test_idle_users_are_forgotten_and_busy_ones_are_not():
    rates = Rates()
    rule = RateLimit(requests_per_minute=60, burst_capacity=1, policy="per_user")

    for second in range(5000):
        take(rates, rule, second, "busy")
        take(rates, rule, second, f"user{second}")
        assert take(rates, rule, second, "busy") == 1

    assert len(rates._routes["main"].levels) <= 1024


def test_a_call_past_the_limit_does_no_work_and_is_told_how_long_to_wait(stage):
    client = stage.start(routes={"leaf": limit(2) | {"fallback": "spare"}})
    leaf, spare = stage.puppets("leaf", "spare")
    client.call("leaf")
    client.call("leaf")

    error = failure(client.call, "leaf", {"sleep": "not even valid"})
    with grpc.insecure_channel(stage.router.address) as channel:
        call = router_pb2_grpc.RouterStub(channel).Invoke.future(
            router_pb2.InvokeRequest(target="leaf")
        )
        status, retry = rpc_status.from_call(call.exception()), RetryInfo()

    assert (error.reason, error.started, error.service) == ("RATE_LIMITED", False, "leaf")
    assert error.retry_after == pytest.approx(600, abs=60)
    assert any(detail.Unpack(retry) for detail in status.details)
    assert retry.retry_delay.seconds == pytest.approx(600, abs=60)
    assert (leaf.runs, spare.runs, stage.router.state_of(leaf.address)) == (2, 0, "READY")

    stage.reconfigure(routes={"leaf": {"rate_limit": {"requests_per_minute": 6000}}})
    assert client.invoke("leaf").served_by == "leaf"


def test_each_user_has_their_own_allowance_all_down_the_run(stage):
    keys = secure(stage)
    stage.start(**keys.config, routes={"leaf": limit(1, "per_user")})
    stage.puppets(
        "leaf",
        ("boss", {"uses": ["leaf"]}),
        ("doer", {"uses": ["leaf"], "effects": "SIDE_EFFECTS"}),
    )
    ann, bob = (
        stage.connect(stage.router, token=keys.token("call:*", user=u)) for u in ("ann", "bob")
    )

    ann.call("leaf")
    error = failure(ann.call, "boss", nested("leaf"))

    assert (error.reason, error.service, error.retry_after > 500) == ("RATE_LIMITED", "leaf", True)
    assert failure(ann.call, "doer", nested("leaf")).reason == "DEPENDENCY_FAILED"
    assert bob.call("boss", nested("leaf"))["results"][0]["served_by"] == "leaf"


def test_a_fallback_keeps_its_own_limit(stage):
    client = stage.start(routes={"leaf": {"fallback": "spare"}, "spare": limit(2)})
    spare = stage.puppet("spare")

    assert [client.invoke("leaf").served_by for _ in range(2)] == ["spare"] * 2
    assert "it is at its rate_limit" in failure(client.call, "leaf").message
    assert failure(client.call, "spare").reason == "RATE_LIMITED"
    assert spare.runs == 2


def test_a_shadow_takes_only_what_real_calls_leave():
    rates, rule = Rates(), RateLimit(requests_per_minute=60, burst_capacity=10)
    copies = 0

    for now in range(0, 1000, 2):
        assert take(rates, rule, now) == 0
        while not rates.refusal("main", rule, "", now, is_shadow=True):
            rates.spend("main", rule, "", now)
            copies += 1

    assert copies == pytest.approx(500, abs=10)
