"""The commands that end by themselves."""

import json
import re
import subprocess
import sys

import pytest

from support.stage import free_port

PROJECT = """
from pydantic import BaseModel
from skillway import Context, Effects, agent, skill

class Settings(BaseModel):
    size: int = 1

@skill(version="1.0.0", effects=Effects.READ_ONLY, settings=Settings)
def leaf(text: str) -> int: ...

@skill(effects=Effects.SIDE_EFFECTS)
def risky(text: str) -> int: ...

@agent(uses=["leaf"])
async def boss(ctx: Context) -> None: ...
"""


@pytest.fixture(scope="module")
def cli(shared_stage):
    shared_stage.start()
    shared_stage.puppets("leaf", ("leaf", {"version": "2.0.0", "tags": ["\x1b[31m[bold]"]}))
    shared_stage.env["SKILLWAY_ROUTER"] = shared_stage.router.address
    return shared_stage


@pytest.mark.parametrize(
    ("words", "value"),
    [
        (['{"value": 9007199254740993}'], 9007199254740993),
        (["value=a=b@c:=d"], "a=b@c:=d"),
        (["value=007"], "007"),
        (["value:=[1.0]", "tag=x"], [1.0]),
        (["value@note.txt"], "你好\r\n"),
        (["@input.json"], "from a file"),
        (["-"], "from stdin"),
    ],
)
def test_call_takes_json_in_the_ways_that_people_type_it(cli, words, value):
    (cli.folder / "note.txt").write_bytes("你好\r\n".encode("utf-8-sig"))
    (cli.folder / "input.json").write_text('{"value": "from a file"}', encoding="utf-16")

    done = cli.run("call", "leaf", *words, input='{"value": "from stdin"}')

    assert repr(json.loads(done.stdout)["value"]) == repr(value)


def test_call_can_pin_stream_and_print_the_whole_reply(cli):
    done = cli.run(
        "call", "leaf", "events:=2", "--version", "2", "--stream", "--json", "--timeout", "9s"
    )

    *events, reply = map(json.loads, done.stdout.splitlines())
    assert [event["event"] for event in events] == ["tick", "tick"]
    assert (reply["served_by"], reply["version"]) == ("leaf", "2.0.0")
    assert reply["output"]["facts"]["remaining"] <= 9


@pytest.mark.parametrize(
    ("words", "line"),
    [
        (["call", "lief"], "UNKNOWN_SERVICE: There is no service 'lief'. Did you mean 'leaf'?"),
        (["describe", "lief"], "Did you mean 'leaf'?"),
        (["call", "leaf", "sleep=1"], "field 'sleep' must be of type number, not a string"),
        (["call", "leaf", "{'a': 1}"], "is not valid JSON"),
        (["call", "leaf", "hello"], "Write name=text"),
        (["call", "leaf", "@missing.json"], "missing.json cannot be read"),
        (["call", "leaf", "--timeout", "soon"], "not a duration"),
        (["call", "leaf", "do=NOT_FOUND", "value=\x1b[2J"], "NOT_FOUND: \\u001b[2J"),
        (["call", "leaf", "--router", "http://localhost:1"], "write host:port"),
        (["serve", "missing.py"], "There is no file"),
        (["demo", "missing.txt"], "missing.txt cannot be read"),
    ],
)
def test_a_mistake_is_one_clear_line(cli, words, line):
    done = cli.run(*words)

    assert done.returncode == 1
    assert line in done.stderr
    assert len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize("words", [["list"], ["call", "leaf"]])
def test_a_missing_router_is_one_line_with_the_fix(cli, words):
    done = cli.run(*words, "--router", f"127.0.0.1:{free_port()}")

    assert re.fullmatch(r"error: ROUTER_UNREACHABLE: No router .* `skillway dev`.*\n", done.stderr)


def test_list_says_why_a_version_gets_no_traffic(cli):
    text, data = cli.run("list").stdout, json.loads(cli.run("list", "--json").stdout)

    assert re.search(r"leaf +1.0.0 +100% +1 ready\n", text)
    assert re.search(r"leaf +2.0.0 +0% +1 ready +pinned calls only", text)
    assert [each["share"] for each in data["services"][0]["versions"]] == [1, 0]


def test_describe_shows_the_contract_as_plain_text(cli):
    text = cli.run("describe", "leaf").stdout
    data = json.loads(cli.run("describe", "leaf", "--json").stdout)

    assert "leaf 1.0.0 (skill, READ_ONLY, 100% of traffic)" in text
    assert "  sleep: number = 0\n" in text
    assert "tags: \\u001b[31m[bold]" in text
    assert (
        data["versions"][0]["contract"]["input_schema"]["properties"]["sleep"]["type"] == "number"
    )


def test_config_shows_each_value_and_its_source_but_no_secret(stage):
    settings = "{api_key: open-sesame, url: 'https://me:hunter2@db'}"
    stage.write(
        "skillway.yaml", f"drain_timeout: 90\nservices:\n  a: {{run: a.py, settings: {settings}}}"
    )

    done = stage.run("config", "--port", "9", env={"SKILLWAY_LIMITS__MAX_DEPTH": "3"})

    for row in (
        "port 9 --port",
        "drain_timeout 90s skillway.yaml:1",
        "http_port 7401 default",
        "limits.max_depth 3 SKILLWAY_LIMITS__MAX_DEPTH",
    ):
        assert row.split() in [line.split() for line in done.stdout.splitlines()]
    for text in (done.stdout, stage.run("config", "--json").stdout):
        assert "services.a.settings.api_key" in text
        assert not re.search("open-sesame|hunter2", text)


def test_validate_reports_every_problem_of_a_project_at_once(stage):
    stage.write("app.py", PROJECT)
    stage.write(
        "skillway.yaml",
        """\
services:
  leaf: {run: app.py, env: [NOT_SET]}
  risky: {run: app.py}
routes:
  leaf:
    weights: {1.0.0: 1, 3.0.0: 1}
    fallback: [risky, nobody]
  lief: {}
""",
    )
    agents = "@agent(uses=['b', 'ghost'])\ndef a(): ...\n@agent(uses=['a'])\ndef b(): ..."
    stage.write("loop.py", f"from skillway import agent\n{agents}")

    done = stage.run("validate", "loop.py")

    assert done.returncode == 1
    for problem in (
        "warning: skillway.yaml:2: 'leaf' lists NOT_SET, which is not set",
        "error: skillway.yaml:6: 'leaf' has no version 3.0.0",
        "error: skillway.yaml:7: it falls back to 'nobody'",
        "its fallback 'risky' differs: the effects are less safe",
        "error: skillway.yaml:8: the route is for 'lief', which the project does not have",
        "error: a 0.1.0 uses 'ghost'",
        "in a circle: a -> b -> a",
    ):
        assert problem in done.stdout


@pytest.mark.parametrize(
    ("services", "problem"),
    [
        ("leaf: {run: app.py, settings: {size: big}}", "setting 'size'"),
        ("other: {run: app.py}", "has boss, leaf, risky. Pick one"),
        ("leaf: {run: 'app.py:lief'}", "Did you mean 'leaf'"),
        ("leaf: {run: gone.py}", "There is no file"),
        ("leaf: {run: [app.py, copy.py]}", "leaf 1.0.0 is defined twice"),
    ],
)
def test_validate_checks_each_entry(stage, services, problem):
    stage.write("app.py", PROJECT)
    stage.write("copy.py", PROJECT)
    stage.write("skillway.yaml", f"services:\n  {services}")

    done = stage.run("validate", "--json")

    assert done.returncode == 1
    assert problem in json.loads(done.stdout)["errors"][0]


def test_init_makes_a_valid_project_whose_tests_pass_and_overwrites_nothing(stage):
    assert stage.run("init", "new").returncode == 0
    project = stage.folder / "new"

    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=project, capture_output=True, text=True
    )

    assert "3 passed" in tests.stdout
    assert stage.run("validate", "new").stdout == "Valid: total 1.0.0, word_count 1.0.0.\n"
    (project / "services.py").write_text("# Mine")
    assert "exists, so nothing was written" in stage.run("init", "new").stderr
    assert (project / "services.py").read_text() == "# Mine"


def test_the_demo_shows_what_it_measured(stage):
    stage.write("poem.txt", "Three little words.\n\n" * 500)

    done = stage.run("demo", "poem.txt")

    assert (done.returncode, done.stderr) == (0, "")
    assert "1,500 words" in done.stdout
    assert int(re.search(r"rolled back: .*\n.* and (\d+) of the calls", done.stdout)[1]) <= 10
    assert 40 < int(re.search(r"2.0.0 served (\d+) of 1000", done.stdout)[1]) < 160
    assert re.search(r"DEADLINE_EXCEEDED after .* naming 'proofread'", done.stdout)
    assert re.search(
        r"by text_splitter, then \d+ by line_splitter, then 1 by text_splitter", done.stdout
    )


def test_output_that_the_locale_cannot_spell_is_escaped(stage):
    stage.write("skillway.yaml", "data: données")

    done = stage.run("config", env={"PYTHONIOENCODING": "ascii"})

    assert r"donn\xe9es" in done.stdout, done.stderr
