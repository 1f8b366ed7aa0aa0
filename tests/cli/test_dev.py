"""`skillway dev`: what it runs, how it restarts and reloads, and what it leaves behind."""

import json
import os
import signal

import psutil
import pytest

from support.stage import SKILLWAY, Load, Process, eventually, free_port

GREET = """
from skillway import Effects, skill

@skill(version="1.0.0", effects=Effects.SIDE_EFFECTS)
async def greet(tag: str = "") -> str:
    return "hello"
"""
PAIR = (
    GREET
    + """
@skill
def other() -> int:
    return 1
"""
)
CONFIGURED = """
import logging, os
from pydantic import SecretStr
from pydantic_settings import BaseSettings
from skillway import Context, skill

class Settings(BaseSettings):
    colour: str = "red"
    api_key: SecretStr

@skill(settings=Settings)
def paint(ctx: Context) -> dict:
    ctx.log.info("painting", key=ctx.settings.api_key.get_secret_value())
    logging.getLogger("library").warning("a library speaks")
    return {"colour": ctx.settings.colour, "variables": sorted(os.environ)}
"""


def pid_of(stage, name):
    return next((each.report.pid for each in stage.router.instances(name)), None)


def names(stage):
    return [service.name for service in stage.router.listing().services]


def greeting(client):
    return client.call("greet")["result"]


def test_a_folder_gives_one_process_for_each_service_and_runs_no_scripts(stage):
    stage.write("app/pair.py", PAIR)
    stage.write(
        "app/deep/calendar.py", GREET.replace("greet", "third") + "import calendar\ncalendar.month"
    )
    stage.write("app/script.py", "import skillway\nopen('ran', 'w')")
    stage.write("app/test_pair.py", GREET.replace("greet", "a_test_double"))

    stage.dev("app")

    assert names(stage) == ["greet", "other", "third"]
    assert len({pid_of(stage, name) for name in names(stage)}) == 3
    assert not (stage.folder / "ran").exists()


def test_a_name_picks_one_service_from_a_file_which_is_imported_once(stage):
    stage.write("pair.py", PAIR + "open('imports', 'a').write('+')")

    stage.dev("pair.py:other")

    assert names(stage) == ["other"]
    assert (stage.folder / "imports").read_text() == "+"


def test_open_shows_the_routers_page_and_does_not_wait_for_the_browser(stage):
    script = '#!/bin/sh\necho "$1" > draft && mv draft opened\nread line < window\n'
    (browser := stage.write("browser", script)).chmod(0o700)
    os.mkfifo(stage.folder / "window")
    stage.write("greet.py", GREET)

    client = stage.dev("greet.py", "--open", env={"BROWSER": str(browser)})

    eventually((stage.folder / "opened").exists)
    assert greeting(client) == "hello"
    stage.write("window", "closed\n")
    assert (stage.folder / "opened").read_text() == f"http://{stage.router.http_address}/\n"


def test_an_entry_gives_a_name_settings_replicas_and_only_the_listed_variables(stage):
    stage.write("src/paint.py", CONFIGURED)
    entry = {
        "run": "src/paint.py",
        "env": ["API_KEY"],
        "settings": {"colour": "blue"},
        "replicas": 2,
    }
    stage.write("skillway.yaml", json.dumps({"services": {"painter": entry}}))

    client = stage.dev(env={"API_KEY": "open-sesame", "AWS_SECRET": "x", "HTTPS_PROXY": "x"})
    reply = client.invoke("painter")

    assert reply.output["colour"] == "blue"
    assert {"API_KEY", "PATH", "HTTPS_PROXY"} <= set(reply.output["variables"])
    assert "AWS_SECRET" not in reply.output["variables"]
    assert len(stage.router.instances("painter")) == 2

    eventually(lambda: "a library speaks" in stage.router.log)
    lines = [json.loads(line) for line in stage.router.log.splitlines() if reply.run_id in line]
    assert [line["event"] for line in lines] == ["painting", "a library speaks"]
    assert {(line["trace_id"], line["service"]) for line in lines} == {(reply.run_id, "painter")}
    assert "open-sesame" not in stage.router.log


def test_a_service_is_not_ready_until_its_start_up_ends_and_cleans_up_after(stage):
    steps = """
import pathlib, time

@greet.on_start
def warm_up():
    while not pathlib.Path("go").exists():
        time.sleep(0.02)

@greet.on_stop
def clean_up():
    pathlib.Path("cleaned").touch()
"""
    stage.write("greet.py", GREET + steps)
    client = stage.start()
    address = f"127.0.0.1:{(port := free_port())}"
    command = [
        *SKILLWAY,
        "serve",
        "greet.py",
        "--port",
        str(port),
        "--router",
        stage.router.address,
    ]
    service = Process(stage, lambda _: command)
    service.address = address

    stage.wait_for(service, state="not ready")
    stage.write("go", "")
    stage.wait_for(service)
    assert greeting(client) == "hello"

    service.process.terminate()
    assert service.process.wait() == 0
    assert (stage.folder / "cleaned").exists()
    assert stage.router.state_of(address) == "unknown"


def test_a_save_reloads_with_no_failed_call_even_if_the_contract_changes(stage):
    stage.write("greet.py", GREET)
    stage.write("other.py", GREET.replace("greet", "other"))
    client = stage.dev(".")
    old, untouched = pid_of(stage, "greet"), pid_of(stage, "other")

    with Load(client, "greet", callers=4) as load:
        load.advance()
        stage.write(
            "greet.py",
            GREET.replace("hello", "howdy").replace('tag: str = ""', 'tag: str = "", n: int = 0'),
        )
        eventually(lambda: not psutil.pid_exists(old))
        load.advance()

    assert not load.errors
    assert client.call("greet", {"n": 1}) == {"result": "howdy"}
    assert pid_of(stage, "other") == untouched


def test_a_reload_follows_imports_new_files_removals_and_new_versions(stage):
    stage.write("words.py", "WORD = 'hello'")
    source = "from words import WORD" + GREET.replace('"hello"', "WORD")
    stage.write("greet.py", source)
    client = stage.dev(".")

    stage.write("words.py", "WORD = 'howdy'")
    eventually(lambda: greeting(client) == "howdy")

    other = stage.write("other.py", GREET.replace("greet", "other"))
    eventually(lambda: names(stage) == ["greet", "other"])
    other.unlink()
    eventually(lambda: names(stage) == ["greet"])

    stage.write("greet.py", GREET.replace("1.0.0", "2.0.0").replace('tag: str = ""', "who: str"))
    eventually(lambda: list(stage.router.versions("greet")) == ["2.0.0"])
    assert client.invoke("greet", {"who": "me"}).version == "2.0.0"


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ("def broken(:", "SyntaxError"),
        ("import missing_module", "ModuleNotFoundError: No module named 'missing_module'"),
        ("@greet.on_start\ndef start():\n    1 / 0", "ZeroDivisionError"),
    ],
)
def test_the_old_process_stays_until_a_new_one_is_healthy(stage, damage, complaint):
    stage.write("greet.py", GREET)
    client = stage.dev("greet.py")

    stage.write("greet.py", GREET.replace("hello", "howdy") + damage)
    eventually(lambda: complaint in stage.router.log)

    assert 'greet.py", line' in stage.router.log
    assert greeting(client) == "hello"

    stage.write("greet.py", GREET.replace("hello", "fixed"))
    eventually(lambda: greeting(client) == "fixed")


def test_a_file_that_will_not_load_does_not_stop_the_others(stage):
    stage.write("greet.py", GREET)
    stage.write("bad.py", GREET.replace("greet", "bad") + "\nraise KeyError('oops')")

    client = stage.dev(".")
    alone = stage.run("dev", "bad.py", "--port", "0", "--http-port", "0")

    assert greeting(client) == "hello"
    eventually(lambda: f"Not running (see above): {stage.folder / 'bad.py'}" in stage.router.log)
    assert alone.returncode == 1
    for text in (stage.router.log, alone.stderr):
        assert 'bad.py", line 8' in text
        assert "KeyError: 'oops'" in text
        assert "importlib" not in text


def test_a_crashed_service_is_restarted_and_one_that_keeps_crashing_is_reported(stage):
    stage.write("greet.py", GREET)
    stage.write(
        "doomed.py",
        GREET.replace("greet", "doomed") + "import os\ndoomed.on_start(lambda: os._exit(3))",
    )
    client = stage.dev(".")
    first = pid_of(stage, "greet")

    os.kill(first, signal.SIGKILL)

    eventually(lambda: pid_of(stage, "greet") not in (first, None, 0))
    assert greeting(client) == "hello"
    eventually(lambda: "greet 1.0.0 got SIGKILL; restarting it" in stage.router.log)
    eventually(lambda: "doomed 1.0.0 keeps crashing: 3 times in a row" in stage.router.log)
    assert "exited with code 3" in stage.router.log
    assert "Trying again in 1 s" in stage.router.log


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_is_left_behind(stage, how):
    helper = "import subprocess\ngreet.on_start(lambda: subprocess.Popen(['sleep', '100']))\n"
    stage.write("pair.py", PAIR + helper)
    stage.dev("pair.py")
    family = psutil.Process(stage.router.process.pid).children(recursive=True)
    assert "sleep" in [each.name() for each in family]
    if how is signal.SIGKILL:
        os.kill(pid_of(stage, "other"), signal.SIGSTOP)

    stage.router.process.send_signal(how)

    assert stage.router.process.wait() == (-how if how is signal.SIGKILL else 0)
    eventually(lambda: not any(map(is_alive, family)))
    assert "Traceback" not in stage.router.log


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_reload_does_not_wait_for_another_version_that_is_down(stage):
    stage.write("one.py", GREET)
    stage.write("two.py", GREET.replace("1.0.0", "2.0.0") + "greet.on_start(lambda: 1 / 0)")
    client = stage.dev(".")
    old = pid_of(stage, "greet")

    stage.write("one.py", GREET.replace("hello", "howdy"))

    eventually(lambda: not psutil.pid_exists(old))
    assert {greeting(client) for _ in range(20)} == {"howdy"}


def test_a_save_replaces_one_that_is_still_loading(stage):
    stage.write("greet.py", GREET)
    client = stage.dev("greet.py")

    stage.write("greet.py", GREET + "open('loading', 'w')\nimport time\ntime.sleep(100)")
    eventually((stage.folder / "loading").exists)
    stage.write("greet.py", GREET.replace("hello", "fixed"))

    eventually(lambda: greeting(client) == "fixed")
