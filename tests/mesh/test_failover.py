"""What is repeated, where it goes, and how traffic comes back."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.stage import Load, eventually, failure, nested

WRITES = {"effects": "SIDE_EFFECTS"}
QUICK_CHECKS = {"health_interval": "100ms", "health_timeout": "1s"}


def test_killing_one_of_two_instances_loses_no_read_only_call(stage):
    client = stage.start()
    doomed, _ = stage.puppets("reader", "reader")

    with Load(client, "reader", {"sleep": 0.02}) as load:
        load.advance()
        doomed.kill()
        load.advance()

    assert not load.errors
    assert any(reply.attempts == 2 for reply in load.replies.values())


def test_killing_one_of_two_instances_never_runs_a_side_effect_twice(stage):
    client = stage.start()
    doomed, survivor = stage.puppets(("writer", WRITES), ("writer", WRITES))

    with Load(client, "writer", {"sleep": 0.02}) as load:
        load.advance()
        doomed.kill()
        load.advance()

    runs = Counter(entry["tag"] for entry in doomed.journal() + survivor.journal())
    assert set(runs.values()) == {1}
    assert {error.reason for error in load.errors.values()} == {"OUTCOME_UNKNOWN"}
    assert len(load.errors) <= 16, "only calls that were on the instance"
    assert load.replies.keys() <= runs.keys()


def test_the_order_is_another_instance_then_stable_then_each_fallback(stage):
    route = {"weights": {"2.0.0": 1}, "fallback": ["spare", "last"], "breaker": {"failures": 99}}
    client = stage.start(routes={"main": route})
    canary = ("main", {"version": "2.0.0"})
    one, two, stable, spare, last = stage.puppets(canary, canary, "main", "spare", "last")

    def served():
        reply = client.invoke("main")
        return reply.served_by, reply.version, reply.attempts

    one.behave("raise")
    assert {served() for _ in range(30)} == {("main", "2.0.0", 1), ("main", "2.0.0", 2)}
    two.behave("raise")
    assert served() == ("main", "1.0.0", 3)
    stable.behave("UNAVAILABLE")
    assert served() == ("spare", "1.0.0", 4)
    spare.behave("RESOURCE_EXHAUSTED")
    assert served() == ("last", "1.0.0", 5)
    last.behave("UNAVAILABLE")
    error = failure(client.call, "main")
    assert (error.reason, error.service) == ("SERVICE_FAILED", "main"), "the first real failure"

    runs = stable.runs
    assert failure(client.call, "main", version="2.0.0").reason == "SERVICE_FAILED"
    assert stable.runs == runs, "a pinned call stays on its version"


def test_a_side_effect_is_not_repeated_but_traffic_switches_and_comes_back(stage):
    client = stage.start(routes={"pay": {"fallback": "backup", "breaker": {"cooldown": "2s"}}})
    pay, backup = stage.puppets(("pay", WRITES), ("backup", WRITES))
    pay.behave("raise")

    assert [failure(client.call, "pay").reason for _ in range(3)] == ["SERVICE_FAILED"] * 3
    assert backup.runs == 0
    assert [client.invoke("pay").served_by for _ in range(5)] == ["backup"] * 5
    assert pay.runs == 3

    pay.behave()
    eventually(lambda: client.invoke("pay").served_by == "pay")
    assert {client.invoke("pay").served_by for _ in range(10)} == {"pay"}


def test_a_resting_instance_gets_one_probe_for_each_growing_cooldown(stage):
    client = stage.start(routes={"main": {"fallback": "spare", "breaker": {"cooldown": "200ms"}}})
    main, _ = stage.puppets("main", "spare")
    main.behave("raise")

    began = time.monotonic()
    while main.runs < 3 + 3:
        assert client.invoke("main").served_by == "spare"

    assert time.monotonic() - began >= 0.2 + 0.4 + 0.8


def test_a_side_effect_that_never_started_goes_to_the_fallback(stage):
    client = stage.start(routes={"pay": {"fallback": "backup"}, "unborn": {"fallback": "backup"}})
    pay, _ = stage.puppets(("pay", WRITES), ("backup", WRITES))
    pay.kill()
    stage.wait_for(pay, state="unreachable")

    assert client.invoke("pay").served_by == "backup"
    assert client.invoke("unborn").served_by == "backup"


def test_a_side_effect_that_says_it_is_busy_is_not_run_again(stage):
    client = stage.start()
    writers = stage.puppets(("writer", WRITES), ("writer", WRITES))

    assert failure(client.call, "writer", {"do": "RESOURCE_EXHAUSTED"}).started
    assert sum(each.runs for each in writers) == 1


def test_a_call_that_has_streamed_is_not_repeated(stage):
    client = stage.start()
    readers = stage.puppets("reader", "reader")

    with client.stream("reader", {"events": 2, "do": "raise"}) as stream:
        error = failure(list, stream)
    assert (error.reason, sum(each.runs for each in readers)) == ("SERVICE_FAILED", 1)

    with client.stream("reader", {"do": "raise"}) as stream:
        failure(list, stream)
    assert sum(each.runs for each in readers) == 1 + 2, "nothing was streamed this time"


@pytest.mark.parametrize(("effects", "tries"), [("IDEMPOTENT", 2), ("SIDE_EFFECTS", 1)])
def test_an_agent_has_the_worst_effects_of_what_it_uses(stage, effects, tries):
    client = stage.start()
    boss = ("boss", {"uses": ["leaf"]})
    *_, leaf = stage.puppets(boss, boss, ("leaf", {"effects": effects}))

    failure(client.call, "boss", {"do": "raise", "calls": [{"name": "leaf"}] * 2})

    keys = [entry["idempotency_key"] for entry in leaf.journal()]
    assert len(set(keys)) == 2
    assert keys == keys[:2] * tries, "a retried agent's calls get the same keys again"


def test_layers_share_one_retry_budget(stage):
    patient = {"breaker": {"failures": 999}}
    client = stage.start(limits={"max_retries_per_run": 4}, routes={"leaf": patient})
    boss = ("boss", {"uses": ["leaf"]})
    puppets = stage.puppets(boss, boss, "leaf", "leaf", "leaf")
    failing = {"name": "leaf", "input": {"do": "raise"}, "catch": True}

    error = failure(client.call, "boss", {"do": "raise", "calls": [failing] * 5})

    assert sum(each.runs for each in puppets) == 1 + 5 + 4
    assert "limits.max_retries_per_run" in error.message


def test_a_lost_instance_costs_a_run_one_retry_however_many_calls_it_held(stage):
    client = stage.start(limits={"max_retries_per_run": 1})
    _, doomed, _ = stage.puppets(("boss", {"uses": ["leaf"]}), "leaf", "leaf")
    doomed.behave("hang")

    with ThreadPoolExecutor() as pool:
        call = pool.submit(
            client.call, "boss", {"calls": [{"name": "leaf"}] * 100, "at_once": True}
        )
        eventually(lambda: doomed.runs > 5)
        doomed.kill()

        assert len(call.result()["results"]) == 100


def test_a_fallback_must_be_as_safe_accept_the_input_and_keep_the_output_contract(stage):
    strict_input = '{"properties": {"tag": {"enum": ["welcome"]}}}'
    picky = stage.foreign(name="picky", effects="EFFECTS_READ_ONLY", input_schema_json=strict_input)
    client = stage.start(
        routes={"main": {"fallback": ["risky", "picky"]}}, discovery={"addresses": [picky.address]}
    )
    main, risky = stage.puppets("main", ("risky", WRITES))
    stage.wait_for(picky)
    main.behave("raise")

    error = failure(client.call, "main", {"tag": "stranger"})

    assert (
        "risky 1.0.0 could not take over: its effects, SIDE_EFFECTS, are less safe" in error.message
    )
    assert "picky 1.3.0 could not take over: it does not accept the input" in error.message
    assert risky.runs == 0
    assert client.invoke("main", {"tag": "welcome"}).served_by == "picky"


def test_a_fallbacks_answer_is_held_to_the_contract_that_the_caller_chose(stage):
    safe = {"effects": "EFFECTS_READ_ONLY"}
    main = stage.foreign(name="main", **safe)
    loose = stage.foreign(name="loose", output_schema_json="", **safe)
    client = stage.start(
        routes={"main": {"fallback": "loose"}},
        discovery={"addresses": [main.address, loose.address]},
    )
    stage.wait_for(main, loose)
    main.kill()
    stage.wait_for(main, state="unreachable")

    error = failure(client.call, "main", {"output": '{"n": "one"}'})

    assert (error.reason, error.service) == ("INVALID_OUTPUT", "loose")
    assert client.call("main", {"output": '{"n": 1}'}) == {"n": 1}


@pytest.mark.parametrize("how", ["SIGSTOP", "blocked loop"])
def test_traffic_moves_off_a_frozen_instance(stage, how):
    client = stage.start(discovery=QUICK_CHECKS)
    frozen, _ = stage.puppets("reader", "reader")

    with Load(client, "reader") as load:
        load.advance()
        frozen.freeze() if how == "SIGSTOP" else frozen.behave("block")
        stage.wait_for(frozen, state="UNRESPONSIVE")
        load.advance()

    assert not load.errors
    assert {client.invoke("reader").attempts for _ in range(20)} == {1}
    if how == "SIGSTOP":
        frozen.thaw()
        eventually(lambda: client.invoke("reader").instance == frozen.address)


def test_calls_wait_for_a_frozen_instance_when_there_is_nowhere_else(stage):
    client = stage.start(discovery=QUICK_CHECKS)
    only = stage.puppet("reader")
    only.freeze()

    with ThreadPoolExecutor() as pool:
        before = pool.submit(client.call, "reader", {"value": 1})
        stage.wait_for(only, state="UNRESPONSIVE")
        during = pool.submit(client.call, "reader", {"value": 2})
        eventually(lambda: stage.router.listing().runs_in_flight == 2)
        only.thaw()

        assert (before.result()["value"], during.result()["value"]) == (1, 2)


def test_an_instance_gets_no_calls_while_its_own_health_check_fails(stage):
    client = stage.start(discovery=QUICK_CHECKS)
    sick, well = stage.puppets("reader", "reader")

    sick.behave("sick")
    stage.wait_for(sick, state="not ready")
    assert {client.invoke("reader").instance for _ in range(20)} == {well.address}

    sick.behave()
    eventually(lambda: client.invoke("reader").instance == sick.address)


def test_the_less_loaded_instance_gets_the_call(stage):
    client = stage.start()
    busy, idle = stage.puppets("reader", "reader")
    busy.behave("hang")

    with ThreadPoolExecutor(64) as pool:
        while not busy.runs:
            call = pool.submit(client.call, "reader")
            eventually(lambda call=call: call.done() or busy.runs)

        assert {client.invoke("reader").instance for _ in range(30)} == {idle.address}
        busy.kill()


def test_a_childs_refusal_does_not_invite_repeating_an_agent_with_side_effects(stage):
    client = stage.start()
    boss = ("boss", {"uses": ["leaf"], **WRITES})
    *bosses, leaf = stage.puppets(boss, boss, "leaf")
    leaf.kill()
    stage.wait_for(leaf, state="unreachable")

    error = failure(client.call, "boss", nested("leaf"))

    assert (error.reason, error.service, error.started) == ("DEPENDENCY_FAILED", "leaf", True)
    assert sum(each.runs for each in bosses) == 1


def test_an_agent_that_makes_a_bad_call_is_at_fault_so_stable_answers(stage):
    stage.write(
        "app.py",
        """
from datetime import date
from skillway import Effects, agent, skill
safe = {"effects": Effects.READ_ONLY}

@skill(**safe)
def child(n: int): return n
@agent(name="boss", version="1", uses=["child"], **safe)
async def good(ctx): return await ctx.call("child", {"n": 1})
@agent(name="boss", version="2", uses=["child"], **safe)
async def bad(ctx): return await ctx.call("child", {"num": 1})

@skill(**safe)
def main(when: str): raise RuntimeError("boom")
@skill(**safe)
def picky(when: date): return "picky"
@skill(**safe)
def easy(when: str): return "easy"
""",
    )
    stage.write(
        "skillway.yaml", "routes: {boss: {weights: {2: 1}}, main: {fallback: [picky, easy]}}"
    )
    client = stage.dev()

    assert client.invoke("boss").version == "1.0.0"
    assert "'boss' made a bad call" in failure(client.call, "boss", version="2").message
    assert client.invoke("main", {"when": "tomorrow"}).served_by == "easy", (
        "picky's own check refuses"
    )


def test_a_side_effect_beneath_an_agent_counts_even_after_its_version_is_forgotten(stage):
    client = stage.start(discovery={"forget_after": "100ms"})
    boss = ("boss", {"uses": ["pay"]})
    *bosses, old, _ = stage.puppets(boss, boss, ("pay", WRITES), ("pay", {"version": "2.0.0"}))
    input = {"calls": [{"name": "pay"}, {"name": "pay", "input": {"do": "hang"}, "version": "2"}]}

    with ThreadPoolExecutor() as pool:
        call = pool.submit(client.call, "boss", input, timeout=20)
        eventually(
            lambda: old.runs and stage.router.versions("pay")["2.0.0"].instances[0].in_flight
        )
        old.kill()
        eventually(lambda: list(stage.router.versions("pay")) == ["2.0.0"])
        next(each for each in bosses if each.runs).kill()

        assert call.exception().reason == "OUTCOME_UNKNOWN"
    assert sum(each.runs for each in bosses) == 1
