"""What is logged, where it is kept, and how `skillway logs` finds it."""

import json
import os
import pty
import select
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from skillway import Client
from skillway.logs import sinks
from skillway.testing.live import wait_for_router
from skillway_cli.logbook import files
from support.stage import SKILLWAY, Process, eventually, failure

SECRET = "open-sesame"
TALKER = """
import ctypes, logging, os, subprocess, sys
from pydantic import BaseModel, SecretStr
from skillway import Context, skill

class Settings(BaseModel):
    phrase: SecretStr = SecretStr("open-sesame")

@skill(settings=Settings)
def talk(ctx: Context, code: str = "", text: str = "") -> dict:
    exec(code)
    return {}
"""
FORGERY = '\x1b[2J\x9b\r\n12:00:00 error   router forged\n{"event": "forged", "level": "error"}'


@pytest.fixture(scope="module")
def mesh(shared_stage):
    shared_stage.write("talk.py", TALKER)
    entries = {"loud": {"log_level": "debug", "replicas": 2}, "quiet": {"log_level": "error"}}
    services = {name: {"run": "talk.py", **entry} for name, entry in entries.items()}
    shared_stage.write("skillway.yaml", json.dumps({"services": services}))
    shared_stage.client = shared_stage.dev()
    return shared_stage


def execute(client, code, name="loud", text=""):
    return client.invoke(name, {"code": code, "text": text}).run_id


def kept(data, run_id, count):
    """A run's records, once there are that many."""

    def enough():
        lines = files.Reader(data / "logs", None).new_lines()
        found = [json.loads(line) for line in lines if run_id.encode() in line]
        return len(found) >= count and found

    return eventually(enough)


def events(records):
    return [each["event"] for each in records]


def logs(mesh, *arguments):
    return mesh.run("logs", *arguments, "--data", mesh.router.home)


def test_each_service_has_its_level_and_prints_pass_any(mesh):
    code = "ctx.log.debug('fine'); logging.error('bad'); print('said', 1)"

    loud, quiet = (execute(mesh.client, code, name) for name in ("loud", "quiet"))

    assert events(kept(mesh.router.home, loud, 3)) == ["fine", "bad", "said 1"]
    assert events(kept(mesh.router.home, quiet, 2)) == ["bad", "said 1"]


@pytest.mark.parametrize(
    ("code", "stream"),
    [
        ("for letter in 'it is open-sesame': print(letter, end='')", "stdout"),
        ("sys.stderr.buffer.write(b'it is open-sesame\\n')", "stderr"),
        ("ctypes.CDLL(None).puts(b'it is open-sesame')", "stdout"),
        ("subprocess.run('echo it is open-sesame >&2', shell=True)", "stderr"),
    ],
)
def test_output_of_every_kind_is_kept_with_its_run_and_without_secrets(mesh, code, stream):
    (record,) = kept(mesh.router.home, execute(mesh.client, code), 1)

    assert record.items() >= {"event": "it is [hidden]", "stream": stream}.items()
    assert record["service"] == "loud"
    assert SECRET not in mesh.router.log


def test_a_huge_line_is_split_and_a_huge_field_is_cut(mesh):
    code = "ctx.log.info('big', rows=[text]); print(text)"
    text = f"{SECRET}." * 20_000

    logged = kept(mesh.router.home, execute(mesh.client, code, text=text), 1)[0]

    assert "characters left out" in logged["rows"]
    eventually(lambda: logs(mesh, "--run", logged["run_id"]).stdout.count("[hidden].") > 20_000)
    _, *printed = kept(mesh.router.home, logged["run_id"], 2)
    assert "".join(events(printed)) == "[hidden]." * 20_000
    assert max(map(len, events(printed))) <= 16_384


def test_logs_merges_in_time_order_and_filters(mesh):
    names = ["quiet", "loud", "quiet", "loud"]
    runs = [execute(mesh.client, "logging.error('in turn'); print('aside')", it) for it in names]
    for run in runs:
        kept(mesh.router.home, run, 2)

    def shown(*arguments):
        records = map(json.loads, logs(mesh, "--json", *arguments).stdout.splitlines())
        return [
            (runs.index(it["run_id"]), it["event"]) for it in records if it.get("run_id") in runs
        ]

    assert shown("--level", "error") == [(turn, "in turn") for turn in range(4)]
    assert shown("--run", runs[1][:8]) == [(1, "in turn"), (1, "aside")]
    assert shown("quiet", "--tail", "3") == [(0, "aside"), (2, "in turn"), (2, "aside")]
    assert "no log of 'lout'. Did you mean 'loud'" in logs(mesh, "lout").stderr
    assert "is not a run's id" in logs(mesh, "--run", "xyz").stderr
    assert "Start `skillway dev`" in mesh.run("logs").stderr


def test_a_payload_forges_no_line_and_controls_no_terminal(mesh):
    code = "ctx.log.info(text, service=text, **{text: text}); os.write(1, f'{text}\\n'.encode())"
    records = kept(mesh.router.home, run := execute(mesh.client, code, text=FORGERY), 4)

    shown = logs(mesh, "--run", run).stdout

    assert {(each["service"], each["level"]) for each in records} == {("loud", "info")}
    starts = [line for line in shown.splitlines() if not line.startswith("    | ")]
    assert [line.split()[1:3] for line in starts] == [["info", "loud"]] * 4
    assert "\\u001b[2J\\u009b" in shown
    assert not set("\x1b\x9b") & set(shown + mesh.router.log)


def test_a_crash_keeps_its_last_words(mesh):
    no_core = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))"
    code = f"{no_core}; print('last words', end=''); ctypes.string_at(0)"

    error = failure(execute, mesh.client, code)

    for words in ("last words", "Fatal Python error: Segmentation fault"):
        eventually(lambda words=words: words in events(kept(mesh.router.home, error.run_id, 1)))


def test_files_are_private_and_bounded_and_a_flood_spares_the_others_and_is_followed(stage):
    folder = stage.folder / "logs"
    writer = files.Writer(folder, 2**20)

    def write(service, event, padding=""):
        record = {"timestamp": "2027-01-01T00:00:00Z", "level": "info", "service": service}
        writer.write({**record, "event": event, "padding": padding})

    write("calm", "once")
    follower = Process(stage, lambda _: [*SKILLWAY, "logs", "-f", "--json", "--data", stage.folder])
    for number in range(300):
        write("noisy", number, "x" * 5000)
        assert sum(path.stat().st_size for path in folder.iterdir()) <= 2**20
        if number % 100 == 99:
            eventually(lambda number=number: follower.log.count("\n") == number + 2)

    assert events(map(json.loads, follower.log.splitlines())) == ["once", *range(300)]
    remaining = events(map(json.loads, files.Reader(folder, None).new_lines()))
    assert remaining == ["once", *range(301 - len(remaining), 300)]
    assert 150 < len(remaining) < 210
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())}
    assert modes == {0o700, 0o600}


def test_a_stopped_terminal_and_an_endless_line_hold_up_no_call(stage):
    stage.write("talk.py", TALKER)
    screen, terminal = pty.openpty()
    command = [*SKILLWAY, "dev", "talk.py", "--port", "0", "--http-port", "0", "--data", "data"]
    with Path(os.ttyname(terminal)).open("wb") as device:
        dev = stage.spawn(command, stage.env, stage.folder, device, device)
    address = wait_for_router(dev, stage.folder / "data")["address"]
    os.close(terminal)

    with Client(address, token="", ca="") as client, os.fdopen(screen, "rb", 0) as reader:
        execute(client, "for _ in range(96): os.write(1, b'x' * 2**16)", "talk")
        run = execute(client, "ctx.log.warning('still here', rows=3)", "talk")
        assert "still here" in events(kept(stage.folder / "data", run, 1))

        shown = bytearray()
        while b"lines came too fast" not in shown[-5000:]:
            assert select.select([reader], [], [], 30)[0]
            shown += reader.read(4096)
        dev.terminate()
        assert dev.wait() == 0
    assert 4 * 2**20 < len(shown) < 5 * 2**20
    assert b'{"' not in shown


def test_router_and_serve_write_the_same_fields_to_standard_output(stage):
    stage.write("talk.py", TALKER + "print('loading')")

    def start(name, *arguments):
        with (stage.folder / name).open("ab") as out, (stage.folder / "errors").open("ab") as err:
            return stage.spawn([*SKILLWAY, *arguments], stage.env, stage.folder, out, err)

    def written(name):
        return [json.loads(line) for line in (stage.folder / name).read_text().split("\n")[:-1]]

    router = start("router", "router", "--port", "0", "--http-port", "0", "--data", "data")
    address = wait_for_router(router, stage.folder / "data")["address"]
    start("serve", "serve", "talk.py", "--router", address)
    eventually(lambda: any("is up" in event for event in events(written("router"))))
    with Client(address, token="", ca="") as client:
        run = execute(client, "print('it is open-sesame', file=sys.stderr)", "talk")

    first, *_, last = written("serve")
    assert (first["event"], last["event"], last["run_id"]) == ("loading", "it is [hidden]", run)
    for record in (*written("serve"), *written("router")):
        assert record.keys() >= {"timestamp", "level", "service", "event"}
    assert not (stage.folder / "errors").read_text()


def test_a_pipe_that_does_not_block_loses_nothing_when_it_is_full():
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with os.fdopen(reading) as pipe, ThreadPoolExecutor(1) as thread:
        text = thread.submit(pipe.read)
        sinks.write_line(writing, "x" * 2**23)
        os.close(writing)

        assert len(text.result()) == 2**23 + 1


def test_a_field_that_is_secret_or_cannot_be_written_leaves_the_rest_of_its_record(mesh):
    code = """
ring = []; ring.append(ring)
ctx.log.info("odd", ring=ring, rows=3, password="hunter2", sent={"api_key": "abc", "key": "k"})
"""
    (record,) = kept(mesh.router.home, execute(mesh.client, code), 1)

    assert (record["ring"], record["rows"]) == ("[left out: RecursionError]", 3)
    assert (record["password"], record["sent"]) == ("[hidden]", {"api_key": "[hidden]", "key": "k"})
