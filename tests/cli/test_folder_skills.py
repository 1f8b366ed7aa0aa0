"""Folder skills through the commands, as real processes."""

import json
import os
import signal
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from skillway import testing
from support.folders import HANGS, is_running, pids_in, write_folder
from support.stage import SKILLWAY, Process, eventually, failure, free_port

EXAMPLES = Path(__file__).parents[2] / "examples/folders"


def says(word):
    return {
        "skill.yaml": "outputs: {word: str}\n",
        "main.py": "import utils\ndef run(): return {'word': utils.WORD}\n",
        "utils.py": f"WORD = '{word}'\n",
    }


def test_a_mesh_runs_a_folder_of_folders_and_an_entry(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "note.md").write_text("# One\n## Two\n### Three\n")
    write_folder(tmp_path / "flood", {"skill.yaml": "command: head -c 5000 /dev/zero"})
    config = {"services": {"renamed": {"run": "flood"}}, "limits": {"max_payload": 4096}}

    with testing.mesh(EXAMPLES, **config) as mesh:
        text = mesh.call("doc_reader", {"doc_path": "note.md"})["content"]

        assert mesh.call("headings", {"text": text}) == {"headings": ["One", "Two"]}
        assert failure(mesh.call, "headings", {"text": "none"}).reason == "NO_HEADINGS"
        assert failure(mesh.call, "doc_reader", {"path": "note.md"}).reason == "INVALID_INPUT"
        assert "limits.max_payload (4,096 bytes)" in failure(mesh.call, "renamed").message


def test_dev_keeps_folders_apart_and_reloads_what_is_saved(stage):
    first = write_folder(stage.folder / "skills/first", says("one"))
    write_folder(stage.folder / "skills/build", says("two"))
    late = write_folder(stage.folder / "skills/late", {"skill.yaml": "command: ./tool"})
    (late / "tool").write_text("#!/bin/sh\necho {}\n")
    client = stage.dev("skills")

    def word():
        return client.call("first")["word"]

    assert (word(), client.call("build")["word"]) == ("one", "two")
    eventually(lambda: "tool is not executable" in stage.router.log)

    (late / "tool").chmod(0o755)
    (first / "utils.py").write_text("WORD = 'three'\n")
    eventually(lambda: word() == "three" and stage.router.versions("late"))

    (first / "skill.yaml").write_text("\ndesc: Says a word.\n")
    eventually(lambda: "skill.yaml:2: desc: there is no such key" in stage.router.log)
    assert word() == "three"

    (first / "skill.yaml").write_text("version: 1.10\n")
    eventually(lambda: "1.10.0" in stage.router.versions("first"))

    (first / "main.py").write_text("def run(): return {'word': 'four'}\n")
    eventually(lambda: word() == "four")


def test_a_served_command_ends_at_its_deadline_on_cancellation_and_with_its_service(stage):
    folder = write_folder(stage.folder / "hangs", HANGS)
    client, port = stage.start(), free_port()
    place = ["--port", str(port), "--router", stage.router.address]
    service = Process(stage, lambda _: [*SKILLWAY, "serve", "hangs", *place])
    service.address = f"127.0.0.1:{port}"
    stage.wait_for(service)

    def wait_until_gone():
        assert len(pids_in(folder)) == 2
        eventually(lambda: not any(map(is_running, pids_in(folder))), patience=10)
        (folder / "pids").unlink()

    assert failure(client.call, "hangs", timeout=1).reason == "DEADLINE_EXCEEDED"
    wait_until_gone()

    with client.stream("hangs"):
        assert all(map(is_running, eventually(lambda: pids_in(folder))))
    wait_until_gone()

    with client.stream("hangs"):
        eventually(lambda: pids_in(folder))
        os.kill(service.process.pid, signal.SIGKILL)
        wait_until_gone()


def test_validate_reports_each_folder_that_will_not_load(stage):
    write_folder(stage.folder / "good", says("one"))
    write_folder(stage.folder / "skills/unzipped (1)/unzipped", says("one"))
    write_folder(stage.folder / "skills/misnamed", {"skill.yml": "name: a", "main.py": ""})
    write_folder(stage.folder / "bare", {"main.py": "def run(): ..."})

    done = stage.run("validate", "good/skill.yaml", "good/main.py", "skills", "bare", "--json")

    report = json.loads(done.stdout)
    assert (done.returncode, report["services"]) == (1, ["good 0.1.0"])
    misnamed, nested, bare = report["errors"]
    assert "skill.yml must be called skill.yaml" in misnamed
    assert "nested one level too deep" in nested
    assert "bare has no skill.yaml" in bare


@pytest.mark.parametrize(("path", "in_image"), [("skills/tool", "/app/skills/tool"), (".", "/app")])
def test_render_takes_a_command_that_only_the_image_has(stage, path, in_image):
    write_folder(stage.folder / path, {"skill.yaml": "name: tool\ncommand: only-in-the-image"})

    done = stage.run("k8s", "render", path, "--image", "example.com/app:1", "--only", "tool")

    assert done.returncode == 0, done.stderr
    found = YAML(typ="safe").load_all(done.stdout)
    config = next(each["data"]["skillway.yaml"] for each in found if each["kind"] == "ConfigMap")
    assert YAML(typ="safe").load(config)["services"]["tool"]["run"] == in_image
