"""An operator's commands, the gate, and the stop switch."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.rollouts import V2, phase, policy, reaches, served, shares
from support.stage import SKILLWAY, Load, Process, Puppet, eventually, failure

STALE = {"main": {"weights": {"1.0.0": 50, "2.0.0": 50}}}
GATED = """
from typing import Literal
from skillway import Effects, agent, skill

@skill(name="main", version="1", effects=Effects.READ_ONLY)
def one(text: str, mode: Literal["a", "b"] = "a") -> int: return 1
@skill(name="main", version="2")
def two(text: str, lang: str, mode: Literal["a"] = "a") -> float: return 2
@agent(uses=["main"])
def boss(): ...
"""


@pytest.fixture
def client(stage):
    client = stage.start()
    client.v1, client.v2 = stage.puppets("main", ("main", V2))
    return client


@pytest.fixture
def admin(stage, client):
    return stage.router.admin


def test_set_pause_resume_promote_and_undo(stage, client, admin):
    assert shares(admin.start("main", "2")) == {"1.0.0": 0.9, "2.0.0": 0.1}
    assert phase(admin.pause("main")) == "PAUSED"
    assert shares(admin.set_weights("main", {"1": 2, "2": 3})) == {"1.0.0": 0.4, "2.0.0": 0.6}
    assert served(client) == {"1.0.0", "2.0.0"}

    resumed = admin.resume("main")
    assert (phase(resumed), resumed.step, shares(resumed)["2.0.0"]) == ("RUNNING", 2, 0.5)

    assert admin.promote("main").verdict == "promoted: by an operator"
    assert served(client) == {"2.0.0"}

    stage.puppet("main", version="3.0.0")
    admin.start("main", "3")
    admin.abort("main")
    assert admin.undo("main").stable == "1.0.0"
    assert served(client) == {"1.0.0"}
    assert "no promotion to undo" in failure(admin.undo, "main").message


def test_a_rollouts_weights_override_the_files_and_a_stale_file_undoes_nothing(
    stage, client, admin
):
    stage.reconfigure(routes=STALE)
    assert shares(admin.start("main", "2")) == {"1.0.0": 0.9, "2.0.0": 0.1}

    admin.abort("main")
    stage.reconfigure(routes={"main": {"weights": {"2.0.0": 1}}})
    assert served(client) == {"1.0.0"}
    assert "it was rolled back" in stage.router.versions("main")["2.0.0"].notes[0]
    assert "was rolled back" in failure(admin.set_weights, "main", {"2": 1}).message
    assert client.invoke("main", version="2").version == "2.0.0"

    admin.start("main", "2")
    admin.promote("main")
    stage.reconfigure(routes=STALE)
    assert served(client) == {"2.0.0"}


def test_weights_set_by_hand_override_the_files_until_cleared(stage, client, admin):
    admin.set_weights("main", {"2": 1})
    stage.reconfigure(routes=STALE)
    assert served(client) == {"2.0.0"}

    admin.set_weights("main", {})
    assert served(client) == {"1.0.0", "2.0.0"}


def test_a_rollout_and_a_rollback_survive_a_restart(stage, client, admin):
    def restart():
        stage.router.kill()
        stage.router.start()
        stage.wait_for(client.v2)

    started = admin.start("main", "2")
    served(client, 100)
    before = admin.status("main")
    restart()
    stage.wait_for(client.v1)
    after = admin.status("main")
    assert (after.id, phase(after), shares(after)) == (started.id, "RUNNING", shares(started))
    assert [each.calls for each in after.versions] == [each.calls for each in before.versions]

    admin.abort("main")
    client.v1.kill()
    restart()
    assert "2.0.0 cannot stand in: it was rolled back" in failure(client.call, "main").message


def test_a_stand_in_is_stored_as_stable_only_after_a_while(stage, client, admin):
    client.v1.kill()
    eventually(lambda: stage.router.versions("main")["2.0.0"].share == 1)
    assert admin.status("main").stable == "1.0.0"

    stage.reconfigure(discovery={"forget_after": "300ms"})
    eventually(lambda: admin.status("main").stable == "2.0.0")
    client.v1.start()
    stage.wait_for(client.v1)

    assert served(client) == {"2.0.0"}


def test_bad_commands_are_refused_and_change_nothing(stage, client, admin):
    down = stage.puppet("main", version="3.0.0")
    stage.puppets(("main", {"version": "4.0.0", "effects": "IDEMPOTENT"}))
    down.kill()
    stage.wait_for(down, state="unreachable")

    def refusals(*cases):
        before = admin.status("main")
        for command, arguments, complaint in cases:
            assert complaint in failure(command, *arguments).message
        assert admin.status("main") == before

    refusals(
        (admin.start, ("mian", "2"), "Did you mean 'main'?"),
        (admin.start, ("main", "9"), "has no version '9'. It has 1.0.0, 2.0.0"),
        (admin.start, ("main", "3"), "main 3.0.0 has no ready instance"),
        (admin.start, ("main", "1"), "is stable already"),
        (
            lambda: admin.start("main", "4", shadow=True, allow_breaking=True),
            (),
            "only for READ_ONLY",
        ),
        (admin.set_weights, ("main", {"1": -1, "2": 2}), "zero or more"),
        (admin.set_weights, ("main", {"1": float("nan")}), "zero or more"),
        (admin.set_weights, ("main", {"1": 0, "2": 0}), "all zero"),
        (admin.set_weights, ("main", {"4": 1}), "could break the callers"),
        (admin.promote, ("main",), "no rollout in progress"),
        (admin.enable, ("main",), "is not disabled"),
    )
    admin.start("main", "2")
    refusals(
        (admin.start, ("main", "4"), "A rollout of main 2.0.0 is in progress"),
        (admin.set_weights, ("main", {"4": 1}), "weigh only 1.0.0 and 2.0.0"),
        (admin.resume, ("main",), "is running, so it cannot be resumed"),
        (admin.undo, ("main",), "abort it"),
        (lambda: admin.abort("main", if_revision=7), (), "changed 'main' first"),
    )


def test_of_operators_racing_exactly_one_wins(admin):
    with ThreadPoolExecutor(8) as pool:
        tries = [pool.submit(admin.start, "main", "2") for _ in range(8)]

    losers = [each.exception().reason for each in tries if each.exception()]
    assert len(losers) == 7
    assert set(losers) <= {"CONFLICT", "REFUSED"}
    assert admin.status("main").revision == 1


def test_the_gate_names_the_fields_and_the_agents_and_can_be_overridden(stage):
    stage.write("app.py", GATED)
    stage.dev("app.py")
    admin = stage.router.admin

    error = failure(admin.start, "main", "2")

    assert error.reason == "BREAKING_CHANGE"
    for finding in (
        "input field 'lang' is newly required",
        "input field 'mode' narrowed",
        "output field 'result' widened from integer to number",
        "the effects are less safe: SIDE_EFFECTS, not READ_ONLY",
        "Agents affected: boss 0.1.0",
    ):
        assert finding in error.message
    assert (
        "allowing that input field"
        in admin.start("main", "2", allow_breaking=True).history[0].message
    )


def test_a_candidate_cannot_change_its_contract_after_the_gate(stage, client, admin):
    admin.start("main", "2")
    client.v2.kill()
    stage.router.kill()
    stage.router.start()

    stage.wait_for(
        Puppet(stage, "main", effects="SIDE_EFFECTS", **V2), state="its contract differs"
    )


def test_the_stop_switch(stage, client, admin):
    stage.reconfigure(routes={"main": {**STALE["main"], "fallback": "spare"}})

    admin.disable("main", "2")
    assert served(client) == {"1.0.0"}
    assert failure(client.call, "main", version="2").reason == "DISABLED"

    admin.disable("main")
    assert failure(client.call, "main").reason == "DISABLED"
    stage.puppet("spare")
    assert client.invoke("main").served_by == "spare"

    admin.enable("main")
    admin.enable("main", "2.0")
    assert served(client) == {"1.0.0", "2.0.0"}


@pytest.mark.parametrize(
    ("conduct", "code", "ending"), [("", 0, "promoted"), ("raise", 1, "rolled back")]
)
def test_start_wait_exits_by_the_outcome_and_watch_follows_it(stage, client, conduct, code, ending):
    stage.reconfigure(
        routes=policy(steps=[50], min_time="2s", false_alarm_rate=1e-9, slow_factor=1000)
    )
    stage.env["SKILLWAY_ROUTER"] = stage.router.address
    client.v2.behave(conduct)

    waiting = Process(stage, lambda _: [*SKILLWAY, "rollout", "start", "main", "2", "--wait"])
    eventually(lambda: "started at 50%" in waiting.log)
    watching = Process(stage, lambda _: [*SKILLWAY, "rollout", "status", "main", "--watch"])
    eventually(lambda: "not enough data" in watching.log)
    with Load(client, "main", {"sleep": 0.005}, callers=2):
        assert (waiting.process.wait(60), watching.process.wait(60)) == (code, 0)

    assert f"main 2.0.0 {ending}: " in waiting.log.splitlines()[-1]
    assert f"main 2.0.0: {ending}: " in watching.log


def test_the_commands_print_for_people_and_for_programs(stage, client):
    stage.env["SKILLWAY_ROUTER"] = stage.router.address
    assert "There has been no rollout" in stage.run("rollout", "status").stdout

    text = stage.run("rollout", "start", "main", "2").stdout
    assert text.startswith("main 2.0.0, step 1 of 4: not enough data: 0 of this step's 100 calls")
    assert ["1.0.0", "(stable)", "90%", "0", "0", "-", "-"] in map(str.split, text.splitlines())
    assert "errors 1 of 200" in text

    for words, expected in (
        (["rollout", "set", "main", "1=70%", "2=30%"], "PHASE_PAUSED"),
        (["rollout", "resume", "main"], "PHASE_RUNNING"),
        (["disable", "main", "2"], "PHASE_RUNNING"),
        (["enable", "main", "2"], "PHASE_RUNNING"),
        (["rollout", "abort", "main"], "PHASE_ROLLED_BACK"),
    ):
        assert json.loads(stage.run(*words, "--json").stdout)["phase"] == expected
    assert "Write it like 2.0.0=30" in stage.run("rollout", "set", "main", "30").stderr


def test_under_dev_a_candidate_whose_contract_is_edited_is_rolled_back(stage):
    stage.write("app.py", GATED)
    stage.dev("app.py")
    stage.router.admin.start("main", "2", allow_breaking=True)

    stage.write("app.py", GATED.replace("lang", "language"))

    assert "its contract changed" in reaches(stage.router.admin, "ROLLED_BACK").verdict


def test_an_idle_dependency_with_side_effects_does_not_lower_the_gate(stage):
    stage.start()
    uses, writes = {"uses": ["dep"]}, {**V2, "effects": "SIDE_EFFECTS"}
    stage.puppets(("main", uses), ("main", {**uses, **writes}), "dep", ("dep", writes))

    assert "less safe" in failure(stage.router.admin.start, "main", "2").message


def test_an_abort_that_would_leave_nothing_to_answer_is_refused(stage, client, admin):
    admin.start("main", "2")
    client.v1.kill()
    stage.wait_for(client.v1, state="unreachable")

    assert "an abort would fail them all" in failure(admin.abort, "main").message
    assert served(client) == {"2.0.0"}


def test_a_wait_can_give_up(stage, client):
    done = stage.run(
        "rollout", "start", "main", "2", "--wait", "--timeout", "1s", "--router", client.address
    )

    assert done.returncode == 1
    assert "the rollout goes on: not enough data" in done.stderr
