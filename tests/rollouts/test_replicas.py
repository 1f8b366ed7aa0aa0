"""Two routers on one PostgreSQL."""

import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from support import postgres
from support.rollouts import V2, phase, policy, reaches, served, shares
from support.stage import Load, Puppet, Router, eventually, failure, free_port

pytestmark = pytest.mark.slow

SOUND = {"false_alarm_rate": 1e-9, "slow_factor": 1000}


@pytest.fixture(scope="module")
def server():
    with postgres.running() as server:
        yield server


@pytest.fixture
def pair(stage, server):
    def start(routes):
        v1, v2 = Puppet(stage, "main", register=False), Puppet(stage, "main", register=False, **V2)
        config = {"routes": routes, "discovery": {"addresses": [v1.address, v2.address]}}
        stage.write("router.yaml", json.dumps(config))
        stage.env["SKILLWAY_STORE"] = server.new_database()
        with ThreadPoolExecutor() as pool:  # Together, so that they race to make the tables.
            routers = list(
                pool.map(lambda _: Router(stage, "router", "--config", "router.yaml"), range(2))
            )
        for stage.router in routers:
            stage.wait_for(v1, v2)
        for router in routers:
            router.client = stage.connect(router)
        return SimpleNamespace(a=routers[0], b=routers[1], stable=v1, canary=v2)

    return start


def share_on(router):
    """As calls are being routed. Unlike `status`, this does not make the router read the store."""
    return router.versions("main")["2.0.0"].share


def test_replicas_agree_on_weights_and_the_stop_switch_within_two_seconds(pair):
    mesh = pair({})

    mesh.a.admin.start("main", "2")
    eventually(lambda: share_on(mesh.b) == 0.1, patience=2)
    mesh.b.admin.disable("main", "2")
    eventually(lambda: share_on(mesh.a) == 0, patience=2)


def test_replicas_pool_evidence_that_neither_has_enough_of(pair):
    mesh = pair({"main": {"rollout": {"warm_up_calls": 0}}})
    mesh.canary.behave("raise")
    mesh.a.admin.start("main", "2")
    eventually(lambda: share_on(mesh.b))

    for router, failures in ((mesh.a, 2), (mesh.b, 3)):
        while mesh.canary.runs < failures:
            router.client.call("main")

    status = reaches(mesh.a.admin, "ROLLED_BACK")
    assert status.verdict.startswith("rolled back: 3 of 3 calls failed")
    assert len(status.history) == 2, "one start, and one decision"
    eventually(lambda: share_on(mesh.a) == share_on(mesh.b) == 0)


def test_of_operators_racing_on_two_routers_exactly_one_wins(pair):
    mesh = pair({})
    for _ in range(10):
        with ThreadPoolExecutor() as pool:
            tries = [
                pool.submit(router.admin.start, "main", "2") for router in (mesh.a, mesh.b) * 2
            ]

        assert sum(not each.exception() for each in tries) == 1
        assert {each.exception().reason for each in tries if each.exception()} <= {
            "CONFLICT",
            "REFUSED",
        }
        mesh.b.admin.abort("main")


@pytest.mark.parametrize("victim", ["a", "b"])
def test_a_killed_router_and_a_database_restart_lose_no_state_and_fail_no_call(
    pair, server, victim
):
    mesh = pair(policy(steps=[{"percent": 10}, {"percent": 50, "min_calls": 300}, 100], **SOUND))
    doomed, survivor = (mesh.a, mesh.b) if victim == "a" else (mesh.b, mesh.a)
    started = mesh.a.admin.start("main", "2")
    with Load(doomed.client, "main", {"sleep": 0.02}, callers=4):
        eventually(lambda: survivor.admin.status("main").step == 1)
    before = doomed.admin.status("main")

    with Load(survivor.client, "main", {"sleep": 0.02}, callers=2) as load:
        doomed.kill()
        load.advance(20)
        with server.stopped():
            load.advance(50)
            assert share_on(survivor) == 0.5
        after = eventually(lambda: (status := survivor.admin.status("main")).history and status)
        final = reaches(survivor.admin, "PROMOTED")

    assert not load.errors
    assert (after.id, after.step) == (started.id, 1)
    assert (
        sum(each.calls for each in after.versions)
        >= sum(each.calls for each in before.versions) + 70
    )
    assert len(final.history) == 4, "each step was decided once"
    doomed.start()
    eventually(lambda: share_on(doomed) == 1)


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
def test_while_the_store_is_down_a_router_still_drops_a_failing_canary(pair, server, outage):
    mesh = pair({"main": {"rollout": {"warm_up_calls": 0}}})
    mesh.a.admin.start("main", "2")
    eventually(lambda: share_on(mesh.b))
    mesh.canary.behave("raise")

    with getattr(server, outage)():
        refusal = failure(mesh.a.admin.pause, "main")
        assert served(mesh.a.client, 400) == {"1.0.0"}
        status = mesh.a.admin.status("main")
        assert (mesh.canary.runs, share_on(mesh.a), share_on(mesh.b)) == (3, 0, 0.1)

    assert refusal.reason == "STORE_UNAVAILABLE"
    assert "Nothing was changed, since the store is down" in refusal.message
    assert (phase(status), shares(status)) == ("ROLLED_BACK", {"1.0.0": 1})
    assert "the store is down" in status.warnings[0]
    reaches(mesh.b.admin, "ROLLED_BACK")
    assert postgres.PASSWORD not in mesh.a.log


def test_a_router_does_not_start_without_its_store(stage):
    url = f"postgresql://me:{postgres.PASSWORD}@127.0.0.1:{free_port()}/none"

    for store, complaint in (
        (url, "does not open"),
        ("mysql://db", "must be a URL like postgresql://"),
    ):
        done = stage.run("router", "--port", "0", "--http-port", "0", env={"SKILLWAY_STORE": store})

        assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
        assert complaint in done.stderr
        assert postgres.PASSWORD not in done.stderr
    assert postgres.PASSWORD not in stage.run("config", env={"SKILLWAY_STORE": url}).stdout
