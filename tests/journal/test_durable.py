"""A durable run outlives every process that serves it, and repeats nothing that has finished."""

import contextlib
import json
import resource
import sqlite3

import httpx
import pytest

from skillway.v1 import router_pb2, router_pb2_grpc, runs_pb2, runs_pb2_grpc
from support import postgres
from support.banking import Bank, restart
from support.stage import Stage, eventually, failure


@pytest.fixture(scope="module")
def shared_bank(shared_stage):
    return Bank(shared_stage)


@pytest.fixture
def bank(shared_bank):
    yield shared_bank
    shared_bank.release()
    for change in ("fee", "lazy"):
        (shared_bank.home / change).unlink(missing_ok=True)
    shared_bank.wait_until_up()


def test_a_killed_router_resumes_the_run_and_repeats_no_finished_call(bank):
    run_id = bank.start_held("a", "quote", 1)

    restart(bank.router)
    bank.release()

    assert bank.client.wait(run_id).output == {"result": 21}
    assert bank.lines("paid", "a/") == ["a/0", "a/1"]
    assert bank.lines("quoted", "a/") == ["a/0", "a/1", "a/1"], "only the one in flight ran again"


def test_a_killed_agent_is_entered_again_and_rejoins_its_side_effect_in_flight(bank):
    run_id = bank.start_held("b", "pay", 0)

    restart(bank.services["settle"])
    bank.wait_until_up()
    bank.release()

    assert bank.client.wait(run_id).output == {"result": 21}
    assert bank.lines("paid", "b/") == bank.lines("quoted", "b/") == ["b/0", "b/1"]


def test_a_run_waits_for_a_skill_that_is_safe_to_repeat_to_come_back(bank):
    run_id = bank.start_held("c", "quote", 0)

    restart(bank.services["quote"])
    bank.release()

    assert bank.client.wait(run_id).output == {"result": 21}


@pytest.mark.parametrize(
    ("victim", "verdict", "paid", "outcome"),
    [
        ("router", {"output": {"result": 100}}, 2, 111),
        ("pay", {"never_ran": True}, 3, 21),
        ("pay", {"failure": "The bank said no."}, 1, "SETTLED_AS_FAILED"),
    ],
)
def test_a_side_effect_in_flight_stops_the_run_until_an_operator_says_what_happened(
    bank, victim, verdict, paid, outcome
):
    tag = next(iter(verdict))
    run_id = bank.start_held(tag, "pay", 0)
    restart(bank.services.get(victim, bank.router))
    bank.release()
    runs = bank.router.runs

    stopped = failure(bank.client.wait, run_id)
    assert (stopped.reason, bank.status(run_id)) == ("OUTCOME_UNKNOWN", "stopped")
    assert "--never-ran" in failure(runs.resume, run_id).message
    assert failure(runs.resume, run_id, output={"result": "ten"}).reason == "INVALID_INPUT"
    assert len(bank.lines("paid", f"{tag}/")) == 1
    runs.resume(run_id, **verdict)

    if isinstance(outcome, str):
        assert failure(bank.client.wait, run_id).reason == outcome
    else:
        assert bank.client.wait(run_id).output == {"result": outcome}
    assert len(bank.lines("paid", f"{tag}/")) == paid
    assert failure(runs.resume, run_id).reason == "REFUSED"


def test_an_agent_that_has_changed_has_no_new_side_effect(bank):
    run_id = bank.start_held("d", "quote", 1)
    (bank.home / "fee").touch()
    restart(bank.services["settle"])
    bank.release()

    stopped = failure(bank.client.wait, run_id)

    assert (stopped.reason, bank.lines("paid", "d/")) == ("DIVERGED", ["d/0"])
    (bank.home / "fee").unlink()
    bank.router.runs.resume(run_id)
    assert bank.client.wait(run_id).output == {"result": 21}
    assert bank.lines("paid", "d/") == ["d/0", "d/1"]


def test_an_agent_that_answers_as_if_it_had_had_no_effect_has_diverged(bank):
    run_id = bank.start_held("n", "quote", 1)
    (bank.home / "lazy").touch()
    restart(bank.services["settle"])

    assert failure(bank.client.wait, run_id).reason == "DIVERGED"
    bank.router.runs.resume(run_id, accept_divergence=True)
    assert bank.client.wait(run_id).output == {"result": 0}


def test_no_fallback_takes_over_from_an_agent_that_has_had_effects(stage):
    bank = Bank(stage, routes={"settle": {"durable": True, "timeout": "4s", "fallback": "spare"}})
    spare = stage.puppet("spare")
    run_id = bank.start_held("a", "quote", 1)

    bank.services["settle"].kill()

    stopped = failure(bank.client.wait, run_id)
    assert (stopped.reason, stopped.started, spare.runs) == ("OUTCOME_UNKNOWN", True, 0)
    bank.services["settle"].start()
    bank.wait_until_up()
    bank.release()
    bank.router.runs.resume(run_id)
    assert (bank.client.wait(run_id).output, bank.lines("paid")) == ({"result": 21}, ["a/0", "a/1"])


def test_an_idempotency_key_returns_the_same_run(bank):
    run_id = bank.start_held("e", "quote", 0, idempotency_key="order 7")

    assert bank.client.start("settle", {"tag": "e"}, idempotency_key="order 7") == run_id
    bank.release()
    replies = [bank.client.invoke("settle", {"tag": "e"}, idempotency_key="order 7") for _ in "12"]

    assert [(each.run_id, each.output) for each in replies] == [(run_id, {"result": 21})] * 2
    assert bank.lines("paid", "e/") == ["e/0", "e/1"]
    other = failure(bank.client.call, "settle", {"tag": "f"}, idempotency_key="order 7")
    assert "another input" in other.message


def test_a_callers_timeout_or_leaving_ends_only_its_wait(bank):
    (bank.home / "hold-quote-g-1").touch()
    late = failure(bank.client.call, "settle", {"tag": "g"}, timeout=0.3)
    with bank.client.stream("settle", {"tag": "g"}) as events:
        assert next(iter(events)).kind == "paid"
    bank.release()

    assert late.reason == "DEADLINE_EXCEEDED"
    assert bank.client.wait(late.run_id).output == {"result": 21}
    eventually(lambda: bank.lines("paid", "g/1") == ["g/1"] * 2)


def test_a_cancelled_run_goes_no_further(bank):
    run_id = bank.start_held("h", "quote", 1)

    bank.router.runs.cancel(run_id[:8])

    assert failure(bank.client.wait, run_id).reason == "CANCELLED"
    eventually(bank.router.is_idle)
    assert bank.lines("paid", "h/") == ["h/0"]
    assert failure(bank.router.runs.cancel, run_id).reason == "REFUSED"


def test_a_router_that_shuts_down_lets_a_side_effect_end_and_hands_the_run_on(bank):
    run_id = bank.start_held("i", "pay", 0)

    bank.router.process.terminate()
    eventually(lambda: "shutting down" in failure(bank.router.runs.replay, run_id).message)
    bank.release()
    assert bank.router.process.wait() == 0
    assert bank.lines("paid", "i/") == ["i/0"]
    bank.router.start()

    assert bank.client.wait(run_id).output == {"result": 21}
    assert bank.lines("paid", "i/") == ["i/0", "i/1"]


def test_every_door_can_start_a_run_and_wait_for_it(bank):
    channel, url = bank.stage.channel(), f"http://{bank.router.http_address}/v1"
    request = router_pb2.InvokeRequest(target="settle", input_json='{"tag": "j"}', detach=True)
    started = router_pb2_grpc.RouterStub(channel).Invoke(request)
    awaited = runs_pb2_grpc.RunsStub(channel).AwaitRun(runs_pb2.RunReference(run_id=started.run_id))
    with httpx.Client(trust_env=False) as http:
        accepted = http.post(f"{url}/invoke/settle?detach=true", json={"tag": "k"})
        fetched = http.get(f"{url}/await/{accepted.json()['run_id']}").json()
    router = ["--router", bank.router.address]
    run_id = bank.stage.run("call", "settle", "tag=l", "--detach", *router).stdout.strip()
    printed = bank.stage.run("runs", "wait", run_id, *router).stdout

    assert accepted.status_code == 202
    assert (
        json.loads(awaited.output_json)
        == fetched["output"]
        == json.loads(printed)
        == {"result": 21}
    )
    assert "durable: true" in failure(bank.client.start, "quote", {"tag": "m", "step": 0}).message
    assert failure(bank.client.start, "settle", {"tag": 7}).reason == "INVALID_INPUT"


def test_a_full_disk_refuses_durable_runs_and_counts_the_records_of_others(stage):
    bank = Bank(stage, routes={"settle": {"durable": True}, "quote": {"record": True}})
    paused = bank.start_held("a", "quote", 1)
    unlimited = resource.prlimit(bank.router.process.pid, resource.RLIMIT_FSIZE)

    resource.prlimit(bank.router.process.pid, resource.RLIMIT_FSIZE, (8192, unlimited[1]))
    refused = failure(bank.client.start, "settle", {"tag": "b"})
    bank.release()
    assert bank.client.call("quote", {"tag": "c", "step": 0}) == {"result": 10}

    assert (refused.reason, refused.started) == ("STORE_UNAVAILABLE", False)
    assert eventually(lambda: bank.router.runs.list().lost_records) >= 1
    assert bank.lines("paid") == ["a/0"], "a run goes no further than its record"
    resource.prlimit(bank.router.process.pid, resource.RLIMIT_FSIZE, unlimited)
    assert bank.client.wait(paused).output == {"result": 21}
    assert bank.lines("paid") == ["a/0", "a/1"]


def test_retention_removes_the_oldest_runs_but_no_unfinished_one(stage):
    bank = Bank(stage, journal={"max_size": "64KiB"})
    unfinished = bank.start_held("a", "quote", 0)

    ids = [bank.client.invoke("settle", {"tag": "x" * 200, "steps": 5}).run_id for _ in range(30)]

    eventually(lambda: len(bank.router.runs.list(limit=100).runs) < 15)
    kept = {each.run_id for each in bank.router.runs.list(limit=100).runs}
    assert {unfinished, ids[-1]} <= kept
    bank.release()
    bank.client.wait(unfinished)
    bank.client.call("settle", {"tag": "y" * 200, "steps": 5})
    assert bank.status(unfinished) == "succeeded", "the first to start was not the first to end"
    with contextlib.closing(sqlite3.connect(bank.router.home / "skillway.db")) as store:
        assert not store.execute(
            "select 1 from skillway_call_logs where run = ?", ids[:1]
        ).fetchall()


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with (
        postgres.running() as server,
        contextlib.closing(Stage(tmp_path_factory.mktemp("s"))) as it,
    ):
        yield Bank(it, routers=2, store=server.new_database()), server


def test_another_router_takes_over_and_the_stale_owner_can_do_nothing(pair):
    bank, _ = pair
    stale, heir = bank.routers
    run_id = bank.start_held("a", "quote", 1)

    stale.freeze()
    eventually(lambda: bank.lines("quoted", "a/1") == ["a/1"] * 2)
    bank.release()
    assert bank.stage.connect(heir).wait(run_id).output == {"result": 21}
    before = heir.runs.show(run_id)
    stale.thaw()

    assert bank.client.wait(run_id).output == {"result": 21}
    eventually(stale.is_idle)
    assert bank.lines("paid", "a/") == ["a/0", "a/1"]
    assert stale.runs.show(run_id) == before


def test_one_key_on_two_routers_is_one_run_which_either_can_cancel(pair):
    bank, _ = pair
    other = bank.routers[1]
    run_id = bank.start_held("b", "quote", 0, idempotency_key="k")

    assert bank.stage.connect(other).start("settle", {"tag": "b"}, idempotency_key="k") == run_id
    other.runs.cancel(run_id)

    eventually(bank.router.is_idle)
    assert (bank.lines("quoted", "b/"), bank.lines("paid", "b/")) == (["b/0"], [])


def test_a_run_waits_out_a_lost_store(pair):
    bank, server = pair
    run_id = bank.start_held("c", "quote", 1)

    with server.stopped():
        assert failure(bank.client.start, "settle", {"tag": "d"}).reason == "STORE_UNAVAILABLE"
        assert bank.client.call("quote", {"tag": "e", "step": 0}) == {"result": 10}
        assert "store is down" in failure(bank.router.runs.list).message
        bank.release()

    assert bank.client.wait(run_id).output == {"result": 21}
    assert bank.lines("paid", "c/") == ["c/0", "c/1"]
    assert [each.run_id for each in bank.router.runs.list(keywords='"TAG":"C"').runs] == [run_id]
