"""Plugins: their order, what they can do, how they fail, and that they leave nothing behind."""

import asyncio
import gc
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from skillway import SetupError, tasks
from skillway_router.app import Router
from skillway_router.config.layers import Layers
from skillway_router.config.live import LiveConfig
from skillway_router.plugins import loading
from support.keys import secure
from support.stage import Puppet, eventually, failure, free_port, nested

EXAMPLES = Path(__file__).parents[2] / "examples/plugins"
HEAD = "from skillway import SkillError\nfrom skillway.plugins import Plugin\n"
MEDDLER = f"""{HEAD}
class Meddler(Plugin):
    class Settings(Plugin.Settings):
        addresses: list[str] = []

    async def start(self, hooks):
        hooks.wrap_calls(self.wrap)
        hooks.on_event(self.listen)
        hooks.offer_addresses(self.settings.addresses)
        hooks.change_route("leaf", timeout="7s")

    async def listen(self, event):
        raise RuntimeError("a bad listener")

    async def wrap(self, call, proceed):
        match call.input.get("tag"):
            case "refuse":
                raise SkillError("PERMISSION_DENIED", "Not today.")
            case "crash":
                raise KeyError("oops")
            case "exit":
                raise SystemExit
            case "rewrite":
                return await proceed({{"value": "first edition"}})
            case "spoil":
                return await proceed({{"sleep": "long"}})
            case "forge":
                return {{"results": "not a list"}}
            case "twice":
                await proceed()
            case "hang":
                await __import__("asyncio").Future()
        return await proceed()
"""


def test_what_a_plugin_does_and_that_it_is_undone(stage):
    file, port = stage.write("meddler.py", MEDDLER), free_port()
    entry = {"path": "meddler.py", "settings": {"addresses": [f"127.0.0.1:{port}"]}}
    client = stage.start(plugins={"meddler": entry})
    stage.wait_for(leaf := Puppet(stage, "leaf", port=port, register=False))
    stage.puppet("boss", uses=["leaf"])

    def outcome(tag):
        error = failure(client.call, "leaf", {"tag": tag}, timeout=0.5 if tag == "hang" else None)
        return error.reason, len(leaf.journal(tag=tag))

    assert 6 < client.call("leaf")["facts"]["remaining"] <= 7
    assert outcome("refuse") == ("PERMISSION_DENIED", 0)
    assert outcome("crash") == outcome("exit") == outcome("forge") == ("PLUGIN_FAILED", 0)
    assert outcome("spoil") == ("INVALID_INPUT", 0)
    assert outcome("twice") == ("PLUGIN_FAILED", 1)
    assert outcome("hang") == ("DEADLINE_EXCEEDED", 0)
    assert failure(client.call, "boss", nested("leaf", {"tag": "refuse"})).message == "Not today."
    eventually(lambda: stage.router.log.count("a bad listener") >= 2)

    file.write_text(MEDDLER + "\nthis is wrong(")
    eventually(lambda: "keeping the plugins as they were" in stage.router.log)
    assert client.call("leaf", {"tag": "rewrite"})["value"] == "first edition"
    (listed,) = json.loads(stage.run("plugins", "--json", "--router", stage.router.address).stdout)
    assert (listed["state"], "SyntaxError" in listed["problem"]) == ("running", True)
    file.write_text(MEDDLER.replace("first", "second"))
    eventually(lambda: client.call("leaf", {"tag": "rewrite"})["value"] == "second edition")

    stage.reconfigure()
    stage.wait_for(leaf, state="unknown")
    assert client.call("boss", {"tag": "refuse"})


def load(tmp_path, **sources):
    for name, source in sources.items():
        (tmp_path / f"{name}.py").write_text(f"{HEAD}class It(Plugin):\n    {source}\n")
    entries = {name: {"path": f"{name}.py"} for name in sources}
    (tmp_path / "skillway.yaml").write_text(
        json.dumps({"plugins": entries, "port": 0, "http_port": 0})
    )
    return LiveConfig(Layers(tmp_path / "skillway.yaml", {"XDG_CONFIG_HOME": str(tmp_path)}))


def order_of(live):
    recipes = loading.recipes_of(live.loaded)
    return loading.in_order({name: loading.prepare(each) for name, each in recipes.items()})


def test_plugins_start_after_those_that_they_require(tmp_path):
    live = load(tmp_path, a="requires = ['c']", b="skillway = '>=0.1'", c="pass")

    assert order_of(live) == ["c", "a", "b"]


@pytest.mark.parametrize(
    ("sources", "complaint"),
    [
        ({"a": "skillway = '>=9'"}, "needs Skillway >=9, and this is 0"),
        ({"a": "skillway = 'new'"}, "a range of versions"),
        ({"a": "requires = ['b']"}, "requires 'b'. Add that"),
        ({"a": "requires = ['b']", "b": "requires = ['a']"}, "require each other"),
        ({"a": "class Settings(Plugin.Settings): size: int"}, "setting 'size': Field required"),
        ({"a": "import no_such_thing"}, "does not load"),
    ],
)
def test_a_plugin_that_cannot_work_is_refused_with_the_cause(tmp_path, sources, complaint):
    with pytest.raises(SetupError, match=complaint):
        order_of(load(tmp_path, **sources))


HOARDER = """async def start(self, hooks):
        import asyncio
        await hooks.enter(await asyncio.start_server(print, "127.0.0.1", 0))
        hooks.run(asyncio.sleep(3600))
        hooks.on_event(asyncio.sleep)
        hooks.wrap_calls(lambda call, proceed: proceed())
"""


async def test_100_reloads_leave_no_task_listener_or_socket_behind(tmp_path):
    live = load(tmp_path, hoarder=HOARDER, broken=HOARDER + "        raise OSError('late')")
    router = Router(live)
    plugins, mesh = router._plugins, router._dispatcher.mesh
    recipes = loading.recipes_of(live.loaded)

    def holdings():
        return len(asyncio.all_tasks()), len(mesh.bus._listeners), psutil.Process().num_fds()

    gc.collect()
    before = holdings()
    for number in range(100):
        edited = replace(recipes["hoarder"], source=recipes["hoarder"].source + b"#%d" % number)
        await plugins.apply({"hoarder": edited})
    with pytest.raises(SetupError, match="late"):
        await plugins.apply(recipes)
    assert holdings() > before
    await plugins.apply({})

    assert await tasks.until(lambda: holdings() == before, 10), (holdings(), before)
    assert router._dispatcher.wrappers is None


def test_a_router_does_not_start_without_its_plugin(stage):
    stage.write("router.yaml", "plugins: {guard: {}}")

    done = stage.run("router", "--config", "router.yaml", "--port", "0", "--http-port", "0")

    assert (done.returncode, "'guard': it is not installed" in done.stderr) == (1, True)


def test_the_audit_log_and_the_cache(stage):
    keys = secure(stage)
    shutil.copytree(EXAMPLES, stage.folder, dirs_exist_ok=True)
    stage.write(
        "draw.py",
        "import uuid\nfrom skillway import *\n"
        + "".join(
            f"@skill(name='{name}', version='{version}', effects=Effects.{effects})\n"
            f"def f{number}(n: int = 0) -> str: return uuid.uuid4().hex\n"
            for number, (name, version, effects) in enumerate(
                [("draw", 1, "READ_ONLY"), ("draw", 2, "READ_ONLY"), ("write", 1, "IDEMPOTENT")]
            )
        ),
    )
    plugins = {
        "audit": {"path": "audit.py"},
        "cache": {"path": "cache.py", "settings": {"services": ["draw", "write"]}},
    }
    stage.write("skillway.yaml", json.dumps({**keys.config, "plugins": plugins}))
    client = stage.dev("draw.py")
    bob = stage.connect(stage.router, token=keys.token("call:*", user="bob"))

    first = client.call("draw")
    others = [bob.call("draw"), client.call("draw", version="2"), client.call("draw", {"n": 1})]

    assert client.call("draw") == first
    assert first not in others
    assert client.call("write") != client.call("write")
    lines = map(json.loads, (stage.folder / "audit.jsonl").read_text().splitlines())
    assert [each["what"] for each in lines if each["user"] == "bob"] == ["began", "ended"]


def test_the_scaffold_passes_its_test_and_entry_points_are_found(stage):
    stage.run("init", "--plugin", "made")
    made = stage.folder / "made"
    tested = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=made, capture_output=True, text=True
    )
    stage.write("made/pack-1.0.dist-info/METADATA", "Name: pack\nVersion: 1.0\n")
    points = "[skillway.plugins]\nlimit = my_plugin:SizeLimit\n"
    points += "[skillway.services]\ntally = skillway_skills.word_count\n"
    stage.write("made/pack-1.0.dist-info/entry_points.txt", points)
    stage.write(
        "skillway.yaml",
        "plugins: {limit: {settings: {max_bytes: 20}}}\nservices: {tally: {run: tally}}",
    )
    env = {"PYTHONPATH": str(made)}

    client = stage.dev(env=env)
    listed = stage.run("plugins", "--router", stage.router.address, env=env).stdout.splitlines()

    assert "1 passed" in tested.stdout
    assert client.call("tally", {"text": "a b"}) == {"words": 2}
    assert failure(client.call, "tally", {"text": "a b " * 10}).reason == "TOO_LARGE"
    assert [each.split() for each in listed[1:]] == [
        ["limit", "plugin", "pack", "1.0", "running"],
        ["tally", "service", "pack", "1.0", "installed"],
    ]
