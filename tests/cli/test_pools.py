"""A pool grows with its queue and shrinks when idle, and an entry can size a project's agent."""

import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from skillway import SetupError
from skillway_cli.supervisor.scaler import Scaler
from skillway_router.config.layers import Layers
from skillway_router.config.model import Pool, ServiceEntry
from support.stage import SKILLWAY, Load, Process, eventually

WORK = """
import os, pathlib, time
from skillway import skill

@skill(version="1.0.0", max_concurrency=1)
def work(tag: str = "", until: str = "") -> dict:
    with open("begun", "a") as file:
        file.write(f"{tag} {os.getpid()}\\n")
    time.sleep(0.005)
    while until and not pathlib.Path(f"{until}-{os.getpid()}").exists():
        time.sleep(0.01)
    return {"edition": "first"}
"""
AGENTS = """
agents:
  editor: {model: model, system_prompt: Edit., memory: null}
"""


class Trial:
    def __init__(self, size=1):
        self.now, self.pool = 0, Pool(min=1, max=4, shrink_after=30)
        self.scaler = Scaler(lambda: self.now, size)

    def hold(self, calls, seconds, *, all_up=True):
        for wait in (0, seconds):
            self.now += wait
            self.scaler.observe(self.pool, calls=calls, concurrency=2, all_up=all_up)
        return self.scaler.size


def test_a_pool_grows_to_what_a_lasting_queue_needs():
    trial = Trial()

    assert trial.hold(calls=50, seconds=0.125) == 1
    assert trial.hold(calls=2, seconds=60) == 1, "it is full, but nothing waits"
    assert trial.hold(calls=5, seconds=0.25) == 3
    assert trial.hold(calls=50, seconds=60, all_up=False) == 3
    assert trial.hold(calls=50, seconds=0.25) == 4


def test_a_pool_shrinks_to_the_peak_of_a_whole_quiet_spell():
    trial = Trial(size=4)

    assert trial.hold(calls=0, seconds=29) == 4
    assert trial.hold(calls=8, seconds=0) == 4
    assert trial.hold(calls=3, seconds=1) == 4
    assert trial.hold(calls=0, seconds=28) == 4
    assert trial.hold(calls=0, seconds=1) == 2
    assert trial.hold(calls=0, seconds=30) == 1


def test_a_pool_is_a_clusters_range_unless_another_is_given():
    pooled = {"run": "a.py", "pool": {"min": 2, "max": 5}}
    entry, own = ServiceEntry(**pooled), ServiceEntry(**pooled, kubernetes={"max_replicas": 9})

    assert (entry.least, entry.workload.max_replicas, own.workload.max_replicas) == (2, 5, 9)


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("{run: a.py, pool: {min: 3, max: 2}}", r"a.pool: max \(2\) is below min \(3\)"),
        ("{run: a.py, pool: {max: 2}, replicas: 2}", "a: give `replicas`.* or `pool`"),
        ("{pool: {max: 2}}", "a.run: .* unless this names one of the `agents`"),
    ],
)
def test_a_wrong_entry_is_refused_with_its_line(tmp_path, entry, complaint):
    (file := tmp_path / "skillway.yaml").write_text(f"services:\n  a: {entry}")

    with pytest.raises(SetupError, match=f"skillway.yaml:2: services.{complaint}"):
        Layers(file, {"XDG_CONFIG_HOME": str(tmp_path)}).load()


def test_a_pool_grows_survives_a_reload_and_shrinks_without_losing_or_repeating_a_call(stage):
    def configure(**pool):
        project = {"drain_timeout": 0.1, "services": {"work": {"run": "work.py", "pool": pool}}}
        stage.write("skillway.yaml", json.dumps(project))

    def pids():
        return {each.report.pid for each in stage.router.instances("work")} - {0}

    def begun():
        return [line.split() for line in (stage.folder / "begun").read_text().splitlines()]

    stage.write("work.py", WORK)
    configure(max=2)
    client = stage.dev()
    assert len(pids()) == 1

    with Load(client, "work", callers=6) as load:
        eventually(lambda: len(pids()) == 2)
        before = pids()
        stage.write("work.py", WORK.replace("first", "second"))
        eventually(lambda: len(pids() - before) == 2 and not any(map(psutil.pid_exists, before)))
        load.advance(20)
    assert not load.errors
    assert sorted(tag for tag, _ in begun()) == sorted(load.replies)
    assert client.call("work", {"tag": "last"}) == {"edition": "second"}

    # Each process is in the middle of a call when one has to go.
    both = pids()
    with ThreadPoolExecutor() as threads:
        held = []
        for tag in ("one", "two"):
            held.append(threads.submit(client.call, "work", {"tag": tag, "until": "go"}))
            eventually(lambda tag=tag: begun()[-1][0] == tag)
        configure(max=1)
        eventually(lambda: len(pids()) == 1)
        (leaving,), (staying,) = both - pids(), pids()
        stage.write(f"go-{staying}", "")
        with Load(client, "work", callers=2) as load:
            load.advance(100)  # Which takes the leaving one far past `drain_timeout`.
        stage.write(f"go-{leaving}", "")
        assert [each.result() for each in held] == [{"edition": "second"}] * 2
    assert not load.errors
    eventually(lambda: not psutil.pid_exists(leaving))

    configure(max=2, shrink_after=0.1)
    with Load(client, "work", callers=6):
        eventually(lambda: len(pids()) == 2)
    eventually(lambda: pids() == {staying})


def test_an_entry_applies_to_the_projects_own_agent_and_must_name_one_of_a_files(stage):
    entries = "services:\n  editor: {replicas: 2, log_level: error}\n  team: {run: team.yaml}\n"
    stage.write("skillway.yaml", AGENTS + entries)
    stage.write("team.yaml", AGENTS.replace("editor", "ann") + "  bob: {model: model}")
    stage.dev()
    serve = [*SKILLWAY, "serve", "editor", "--router", stage.router.address]
    served = Process(stage, lambda _: serve)

    eventually(lambda: len(stage.router.instances("editor")) == 3)
    assert "is serving" not in served.log
    eventually(lambda: "Not running (see above): team\n" in stage.router.log)
    for text in (stage.router.log, stage.run("validate").stdout):
        assert "team.yaml has ann, bob. Pick one" in text


def test_calls_that_are_already_queued_move_to_a_new_process(stage):
    stage.write("work.py", WORK)
    stage.write("skillway.yaml", "services: {work: {run: work.py, pool: {max: 2}}}")
    client, begun = stage.dev(), stage.write("begun", "")

    with ThreadPoolExecutor(6) as threads:
        calls = [threads.submit(client.call, "work", {"tag": it, "until": "go"}) for it in "abcdef"]
        eventually(lambda: begun.read_text().count("\n") == 2)
        for pid in begun.read_text().split()[1::2]:
            stage.write(f"go-{pid}", "")

    assert [each.result() for each in calls] == [{"edition": "first"}] * 6
    assert sorted(begun.read_text().split()[::2]) == list("abcdef")
