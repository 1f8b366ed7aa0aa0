"""An operator starts a rollout and walks away."""

import contextlib
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillway import MeshError
from support.rollouts import V2, phase, policy, reaches, served, shares
from support.stage import Load, eventually, failure

pytestmark = pytest.mark.slow

WRITES = {"effects": "SIDE_EFFECTS"}
FOR_EVER = {"min_time": "1h"}


def begin(stage, routes=None, contract=None, canaries=1):
    client = stage.start(routes=routes or {})
    contract = contract or {}
    client.stable, client.canary, *client.others = stage.puppets(
        ("main", contract), *[("main", {**V2, **contract})] * canaries
    )
    client.admin = stage.router.admin
    return client


@pytest.mark.parametrize("callers", [1, 64])
@pytest.mark.parametrize("conduct", ["raise", "bad_output"])
def test_a_broken_canary_is_gone_within_ten_of_its_calls_and_no_caller_notices(
    stage, conduct, callers
):
    client = begin(stage)
    client.canary.behave(conduct)

    with Load(client, "main", {"sleep": 0.002}, callers=callers) as load:
        client.admin.start("main", "2.0.0")
        status = reaches(client.admin, "ROLLED_BACK")
        load.advance()

    assert 3 <= client.canary.runs <= 10
    assert not load.errors
    assert status.verdict.startswith("rolled back: ")
    assert status.history[-1].message == f"main 2.0.0 {status.verdict}"
    assert (status.versions[1].errors, shares(status)) == (client.canary.runs, {"1.0.0": 1})


def test_the_verdict_gives_the_figures(stage):
    routes = {"main": {"rollout": {"warm_up_calls": 0}, "breaker": {"failures": 99}}}
    client = begin(stage, routes)
    client.canary.behave("raise")
    client.admin.start("main", "2.0.0")

    calls = 0
    while client.canary.runs < 3:
        calls += client.invoke("main").attempts == 1
    status = reaches(client.admin, "ROLLED_BACK")

    assert status.verdict == f"rolled back: 3 of 3 calls failed, against 0 of {calls}"
    assert status.evidence[0].value >= status.evidence[0].threshold == 200


def test_a_canary_that_is_five_times_slower_is_rolled_back(stage):
    client = begin(stage)
    client.stable.behave("nap 0.02")
    client.canary.behave("nap 0.1")

    with Load(client, "main", callers=8) as load:
        client.admin.start("main", "2.0.0")
        status = reaches(client.admin, "ROLLED_BACK")

    stable, canary = (each.median.ToMilliseconds() for each in status.versions)
    assert "calls were slow" in status.verdict
    assert 18 <= stable < 90 <= canary
    assert not load.errors


def test_a_canary_that_hangs_leaves_stable_time_to_answer(stage):
    client = begin(stage, {"main": {"timeout": "3s", "rollout": {"warm_up_calls": 0}}})

    with Load(client, "main", {"sleep": 0.002}, callers=8) as load:
        load.advance(300)
        client.canary.behave("hang")
        client.admin.start("main", "2.0.0")
        reaches(client.admin, "ROLLED_BACK")

    assert not load.errors
    assert client.canary.runs <= 10


def test_a_canary_that_reports_bad_outcomes_is_rolled_back(stage):
    client = begin(stage)
    client.canary.behave("flag")

    with Load(client, "main", {"sleep": 0.01}, callers=4) as load:
        client.admin.start("main", "2.0.0")
        status = reaches(client.admin, "ROLLED_BACK")

    assert "calls reported a bad outcome" in status.verdict
    assert not load.errors


def test_a_stream_that_fails_midway_counts(stage):
    client = begin(stage, {"main": {"breaker": {"failures": 99}}})
    client.canary.behave("raise")
    client.admin.start("main", "2.0.0")

    while phase(client.admin.status("main")) == "RUNNING":
        assert client.canary.runs <= 10
        with client.stream("main", {"events": 1}) as stream, contextlib.suppress(MeshError):
            list(stream)

    assert "calls failed" in client.admin.status("main").verdict


def test_a_canary_with_side_effects_is_rolled_back_and_nothing_runs_twice(stage):
    client = begin(stage, contract=WRITES)
    client.canary.behave("raise")

    with Load(client, "main", {"sleep": 0.002}, callers=4) as load:
        client.admin.start("main", "2.0.0")
        reaches(client.admin, "ROLLED_BACK")

    assert len(load.errors) == client.canary.runs <= 10
    assert client.stable.runs == len(load.replies)


def test_a_run_of_many_calls_never_sees_a_failing_canary(stage):
    client = begin(stage, policy(steps=[99], **FOR_EVER), canaries=2)
    stage.puppet("boss", uses=["main"])
    client.admin.start("main", "2.0.0")
    eventually(lambda: client.invoke("main").version == "2.0.0")
    for each in (client.canary, *client.others):
        each.behave("raise")

    output = client.call("boss", {"calls": [{"name": "main"}] * 100, "at_once": True})

    assert {result["version"] for result in output["results"]} == {"1.0.0"}


def test_a_healthy_canary_is_promoted_through_each_step_and_keys_stay_with_it(stage):
    # Timing on a busy machine is not under test here, and a sound canary must never flake.
    client = begin(stage, policy(false_alarm_rate=1e-9, slow_factor=1000))
    versions_of = defaultdict(list)

    with Load(client, "main", {"sleep": 0.005}, callers=4) as load:
        client.admin.start("main", "2.0.0")
        while phase(client.admin.status("main")) == "RUNNING":
            for key in map(str, range(30)):
                versions_of[key].append(client.invoke("main", sticky_key=key).version)
    status = client.admin.status("main")

    assert [event.message.removeprefix("main 2.0.0 ")[:26] for event in status.history] == [
        "started at 10% beside 1.0.",
        "moved on to 25%",
        "moved on to 50%",
        "moved on to 100%",
        "promoted: it passed every ",
    ]
    assert (status.stable, served(client)) == ("2.0.0", {"2.0.0"})
    assert all(versions == sorted(versions) for versions in versions_of.values())
    assert not load.errors


def test_an_idle_canary_says_not_enough_data(stage):
    client = begin(stage, policy(steps=[99], warm_up_calls=0))
    client.admin.start("main", "2.0.0")
    served(client, 2)

    time.sleep(1.5)  # Many times the step's least time.
    status = client.admin.status("main")

    assert (phase(status), status.step) == ("RUNNING", 0)
    assert status.verdict.startswith("not enough data: ")


def test_manual_promotion_waits_for_an_operator(stage):
    client = begin(
        stage, policy(steps=[50], promotion="manual", false_alarm_rate=1e-9, slow_factor=1000)
    )

    with Load(client, "main", {"sleep": 0.005}, callers=2):
        client.admin.start("main", "2.0.0")
        status = reaches(client.admin, "AWAITING_PROMOTION")

    assert shares(status) == {"1.0.0": 0.5, "2.0.0": 0.5}
    assert client.admin.promote("main").stable == "2.0.0"


def test_a_canary_that_refuses_everything_is_held_though_it_is_not_at_fault(stage):
    client = begin(stage, policy(steps=[50], false_alarm_rate=1e-9, slow_factor=1000))
    client.canary.behave("NOT_FOUND")

    with Load(client, "main", callers=2):
        client.admin.start("main", "2.0.0")

        eventually(lambda: client.admin.status("main").verdict.startswith("holding: "))


def test_an_outage_of_both_versions_does_not_condemn_the_canary(stage):
    route = {
        "timeout": "1s",
        "breaker": {"cooldown": "100ms"},
        "rollout": {"false_alarm_rate": 1e-6},
    }
    client = begin(stage, {"main": route}, WRITES)

    with Load(client, "main", {"sleep": 0.005}, callers=64) as load:
        client.admin.start("main", "2.0.0")
        load.advance(500)
        client.stable.behave("hang")
        client.canary.behave("raise")
        eventually(
            lambda: sum(e.reason == "DEADLINE_EXCEEDED" for e in list(load.errors.values())) > 128
        )
        client.canary.behave()
        client.stable.behave()
        load.advance(500)

    assert phase(client.admin.status("main")) == "RUNNING"


def test_a_shadow_compares_answers_without_touching_the_caller(stage):
    client = begin(stage, {"main": {"timeout": "1h"}})
    stage.reconfigure(limits={"max_calls_per_run": 2})
    stage.puppet("boss", uses=["main"])
    client.admin.start("main", "2.0.0", shadow=True)

    def figures():
        return client.admin.status("main").shadow

    served(client, 5, timeout=20)
    eventually(lambda: figures().compared == 5)
    client.canary.behave("differ")
    served(client, 3)
    eventually(lambda: figures().compared == 8)
    assert dict(figures().fields) == {"facts.*": 8, "facts.*.*": 8, "value": 3}

    client.canary.behave("raise")
    assert client.call("boss", {"calls": [{"name": "main"}]})["results"][0]["version"] == "1.0.0"
    eventually(lambda: figures().failed == 1)
    client.canary.behave("hang")
    assert served(client, 40, timeout=20) == {"1.0.0"}
    assert figures().skipped == 40 - 32

    client.admin.disable("main", "1")
    assert failure(client.call, "main").reason == "DISABLED", "a shadow never stands in"
    client.admin.enable("main", "1")
    assert phase(client.admin.abort("main")) == "ENDED"
    assert "rolled back" not in stage.router.versions("main")["2.0.0"].notes[0]

    client.admin.start("main", "2.0.0", shadow=True)
    assert "without --shadow" in failure(client.admin.promote, "main").message
    assert shares(client.admin.start("main", "2.0.0")) == {"1.0.0": 0.9, "2.0.0": 0.1}


@pytest.mark.parametrize("by", ["run", "sticky key"])
def test_a_canary_that_fails_only_later_calls_is_rolled_back(stage, by):
    stage.write(
        "app.py",
        """
from skillway import Effects, agent, skill

@skill(name="main", version="1", effects=Effects.READ_ONLY)
async def one(page: int) -> int: return page
@skill(name="main", version="2", effects=Effects.READ_ONLY)
async def two(page: int) -> int: return 1 // (2 - page)
@agent(uses=["main"])
async def reader(ctx): return [await ctx.call("main", {"page": page}) for page in (1, 2)]
""",
    )
    client = stage.dev("app.py")
    stage.router.admin.start("main", "2")

    for key in map(str, range(300)):
        if by == "run":
            client.call("reader")
        else:
            assert [client.call("main", {"page": page}, sticky_key=key) for page in (1, 2)]

    assert "calls failed" in reaches(stage.router.admin, "ROLLED_BACK").verdict


def test_a_canary_is_held_while_its_calls_hang_and_people_are_told(stage):
    client = begin(
        stage,
        {"main": {"timeout": "1h", "rollout": {"steps": [50], "min_calls": 20, "min_time": 4}}},
    )
    client.admin.start("main", "2.0.0")
    served(client, 100)
    client.canary.behave("hang")

    with ThreadPoolExecutor(60) as pool:
        for _ in range(60):
            pool.submit(client.call, "main")
        eventually(lambda: "long overdue" in client.admin.status("main").history[-1].message)
        assert phase(client.admin.status("main")) == "RUNNING"
        client.canary.kill()


def test_time_in_the_canarys_queue_is_slowness(stage):
    client = stage.start(routes=policy(steps=[50], **FOR_EVER))
    stage.puppets("main", ("main", {**V2, "max_concurrency": 1}))

    with Load(client, "main", {"sleep": 0.05}):
        stage.router.admin.start("main", "2.0.0")

        assert "were slow" in reaches(stage.router.admin, "ROLLED_BACK").verdict


def test_a_canary_that_stays_down_is_rolled_back(stage):
    client = begin(stage)
    stage.reconfigure(discovery={"forget_after": "1s"})
    client.admin.start("main", "2.0.0")

    client.canary.kill()

    assert reaches(client.admin, "ROLLED_BACK").verdict == "rolled back: it had no instance for 1s"
