"""Folder skills in this process: their contracts, their calls, and why one will not load."""

import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from skillway import Effects, SetupError, skill, testing
from skillway.errors import Blame
from skillway.folders.loading import load_folder
from support.folders import COMMAND, HANGS, is_running, pids_in, write_folder
from support.stage import eventually, failure

ROOT = Path(__file__).parents[2]
DOC_READER = """name: doc_reader
description: Read a Markdown document.
inputs:
  doc_path: {type: string, description: The file to read}
outputs:
  content: {type: string}
"""
ECHO = "def run(**inputs):\n    return inputs\n"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "sample"


@pytest.fixture
def python(folder):
    return lambda yaml, code=ECHO: write_folder(folder, {"skill.yaml": yaml, "main.py": code})


@pytest.fixture
def command(folder):
    return lambda code, yaml="": write_folder(
        folder, {"skill.yaml": COMMAND + yaml, "tool.py": f"import json, os, sys\n{code}"}
    )


def refusal(folder):
    with pytest.raises(SetupError) as caught:
        load_folder(folder)
    return str(caught.value).replace(f"{folder}/", "")


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_gives_the_same_contract_however_it_is_saved(python, encoding, line_end):
    contract = load_folder(python(DOC_READER.replace("\n", line_end).encode(encoding))).contract

    assert (contract.name, contract.description) == ("doc_reader", "Read a Markdown document.")
    assert contract.input_schema == {
        "type": "object",
        "properties": {"doc_path": {"type": "string", "description": "The file to read"}},
        "required": ["doc_path"],
        "additionalProperties": False,
    }
    assert contract.output_schema["required"] == ["content"]


@pytest.mark.parametrize("prefix", ["", "async "])
def test_the_defaults_are_a_decorators(python, prefix):
    service = load_folder(python("description: ''", prefix + ECHO))

    def plain(): ...
    async def waiting(): ...

    decorated = skill(name="sample")(waiting if prefix else plain).contract
    assert dataclasses.replace(service.contract, input_schema={}, output_schema={}) == (
        dataclasses.replace(decorated, input_schema={}, output_schema={})
    )


@pytest.mark.parametrize("effects", ["READ_ONLY", "read-only", "ReadOnly", "Effects.READ_ONLY"])
def test_it_takes_a_decorators_options_as_they_are_typed(python, effects):
    yaml = f"version: 1.10\neffects: {effects}\ntags: [a, 2.50]\ntimeout: 1m\nmax_concurrency: 3"

    contract = load_folder(python(yaml)).contract

    assert (contract.version, contract.tags) == ("1.10.0", ("a", "2.50"))
    assert (contract.effects, contract.timeout) == (Effects.READ_ONLY, 60)
    assert contract.max_concurrency == 3


STRINGS = {"type": "array", "items": {"type": "string"}}


@pytest.mark.parametrize(
    ("written", "schema", "required"),
    [
        ("string", {"type": "string"}, True),
        ("Str", {"type": "string"}, True),
        ("", {}, True),
        ("list[str]", STRINGS, True),
        ("string[]", STRINGS, True),
        ("[str]", STRINGS, True),
        ("{type: list, items: str}", STRINGS, True),
        ("dict[str, int]", {"type": "object", "additionalProperties": {"type": "integer"}}, True),
        ("float | None", {"type": ["number", "null"]}, True),
        ("{type: [bool, null]}", {"type": ["boolean", "null"]}, True),
        ("Optional[list[str]]", {"anyOf": [STRINGS, {"type": "null"}]}, True),
        ("{type: int, default: 3}", {"type": "integer", "default": 3}, False),
        ("{enum: [a, 1], required: no}", {"enum": ["a", 1]}, False),
        ("{optional: true}", {}, False),
        (
            "{required: [a], properties: {a: int, b: {required: true}, c: any}}",
            {"required": ["a", "b"], "properties": {"a": {"type": "integer"}, "b": {}, "c": {}}},
            True,
        ),
    ],
)
def test_a_field_may_be_written_in_short(python, written, schema, required):
    inputs = load_folder(python(f"inputs:\n  field: {written}")).contract.input_schema

    assert inputs["properties"]["field"] == schema
    assert ("field" in inputs.get("required", [])) == required


def test_inputs_may_be_a_whole_json_schema(python):
    folder = python("inputs: {type: object, properties: {a: int, b: int}, required: [a]}")

    assert testing.run(folder, {"a": 1}).output == {"a": 1}
    assert "'a' is required" in failure(testing.run, folder, {"b": 1}).message


@pytest.mark.parametrize(
    ("yaml", "words"),
    [
        ("name: a\ndesc: b", ":2: desc: there is no such key. Did you mean 'description'?"),
        ("inputs:\n  a:\n    desc: b", ":3: inputs.a.desc: there is no such key. Did you mean 'd"),
        ("inputs:\n  a: strng", ":2: inputs.a: 'strng' is not a type. Did you mean 'string'?"),
        ("inputs:\n  a: {description: b, c}", ":2: inputs.a.c: there is no such key. Inside"),
        ("inputs:\n  a: {type:int}", ":2: inputs.a.type:int: there is no such key. Put a space"),
        ("inputs:\n  - a", ":1: inputs: expected a line for each field"),
        ("inputs:\n  a: int\n  b: {minimum: x}", ":3: inputs.b: its schema is invalid"),
        ("inputs:\n  a: {type: int, default: x}", ":2: inputs.a.default: it does not fit"),
        ("inputs:\n  a: {default: .nan}", ":2: inputs.a.default: JSON has no such value"),
        ("inputs:\n  a: {default: 1, required: true}", ":2: inputs.a.required: a required"),
        ("inputs:\n\ta: int", ":2: YAML does not allow a tab here"),
        ("inputs:\n\ta: int".encode("utf-16"), ":2: YAML does not allow a tab here"),
        ("name:\xa0a\nversion: 1", ":1: this line has a no-break space"),
        ("name: a b", ":1: name: 'a b' is not a service name"),
        ("\nversion: latest", ":2: version: 'latest' is not a version"),
        ("effects: readonyl", ":1: effects: there are no effects 'readonyl'. Did you mean 'read_"),
        ("timeout: soon", ":1: timeout: 'soon' is not a duration"),
        ("name:a", ":1: expected keys such as `name:`"),
        ("", ":1: it is empty"),
        ("name: a\ncommand: cat", ":2: command: the folder has a main.py too"),
    ],
)
def test_a_fault_in_the_manifest_is_named_with_its_line(python, yaml, words):
    assert refusal(python(yaml)).startswith("skill.yaml" + words)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("def main(): ...", "main.py has no `run`. Define `def run(**inputs)` at its top level."),
        ("run = 1", "main.py: `run` must be a function"),
        ("\nimport absent", "line 2, in <module>\n    import absent\nModuleNotFoundError"),
        ("def run(:", 'File "main.py", line 1'),
        ("\ndef run(txt): ...", "main.py:2: `run` needs 'txt', which is not among the inputs"),
        ("def run(txt): ...", "Did you mean 'text'?"),
        ("def run(inputs): ...", "write `run(**inputs)`"),
        ("def run(text, size): ...", "needs 'size', which is optional in skill.yaml:3"),
        ("def run(text): ...", "skill.yaml:3: inputs.size: `run` in main.py:1 does not take it"),
        ("def run(text, /): ...", "remove the `/`"),
        ("def run(**inputs): yield", "main.py:1: `run` yields"),
        (ECHO.encode("utf-16"), "main.py is saved as UTF-16"),
    ],
)
def test_a_fault_in_main_is_named(python, code, words):
    assert words in refusal(python("inputs:\n  text: str\n  size: {required: false}", code))


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (["inner/skill.yaml", "__MACOSX/skill.yaml"], "nested one level too deep, in inner."),
        (["a/skill.yaml", "b/skill.yaml"], "holds several skills (a, b)"),
        (["skill.yml", "main.py"], "skill.yml must be called skill.yaml"),
        (["Skill.yaml", "main.py"], "Skill.yaml must be called skill.yaml"),
        (["main.py"], "has no skill.yaml. Add one"),
        (["skill.yaml"], "skill.yaml:1: it has no `command`, and there is no main.py"),
        (["skill.yaml", "src/main.py"], "Move src/main.py to main.py"),
        (["skill.yaml", "Main.py"], "Move Main.py to main.py"),
    ],
)
def test_a_file_that_is_out_of_place_is_named(folder, files, words):
    assert words in refusal(write_folder(folder, dict.fromkeys(files, "name: a")))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("no-such-program", "there is no program 'no-such-program' on the PATH"),
        ("plain.sh", "write ./plain.sh"),
        ("[sh plain.sh]", "give each word as an item of its own"),
        ("./absent", "there is no file absent"),
        ("sh absent.sh", "there is no file absent.sh"),
        ("./plain.sh", "plain.sh is not executable"),
        ("./crlf.sh", "Windows line endings"),
        ("./bom.sh", "byte-order mark"),
        ("cat | sort", "without a shell, so '|'"),
        ("echo 'a", "a quotation mark is not closed"),
        ("[]", "at least 1 item"),
    ],
)
def test_a_command_that_cannot_run_does_not_load(folder, line, words):
    scripts = {"plain.sh": "", "crlf.sh": "#!/bin/sh\r\n", "bom.sh": "\ufeff#!/bin/sh\n"}
    write_folder(folder, {"skill.yaml": f"name: a\ncommand: {line}", **scripts})
    for name in ("crlf.sh", "bom.sh"):
        (folder / name).chmod(0o755)

    assert re.match(rf"skill\.yaml:2: command: .*{re.escape(words)}", refusal(folder))


@pytest.mark.parametrize("prefix", ["", "async "])
def test_run_gets_its_inputs_their_defaults_and_a_context(python, prefix):
    code = "def run(ctx, count, tags):\n    return {'got': repr((ctx.user, count, tags))}\r\n"
    yaml = "inputs: {count: int, tags: {default: [a]}}\noutputs: {got: str, ok: {default: true}}"
    folder = python(yaml, (prefix + code).encode("utf-8-sig"))

    output = testing.run(folder, {"count": 2.0}, user="ann").output

    assert output == {"got": "('ann', 2, ['a'])", "ok": True}


@pytest.mark.parametrize(
    ("returned", "words"),
    [
        ("None", "must be a JSON object, not null"),
        ("{}", "field 'size' is required"),
        ("{'size': float('nan')}", "not valid JSON"),
        ("{'size': object()}", "no JSON form"),
    ],
)
def test_a_wrong_result_is_the_backends_failure(python, returned, words):
    error = failure(testing.run, python("outputs: {size: float}", f"def run(): return {returned}"))

    assert (error.reason, error.blame) == ("INVALID_OUTPUT", Blame.BACKEND)
    assert words in error.message


@pytest.mark.parametrize("line", ["import utils", "from . import utils", "from lib import utils"])
def test_folders_in_one_process_keep_their_own_modules(tmp_path, line):
    main = f"{line}\ndef run(): return {{'who': utils.WHO}}"
    for who in "ab":
        utils = dict.fromkeys(["utils.py", "lib/utils.py"], f"WHO = '{who}'")
        write_folder(tmp_path / who, {"skill.yaml": f"name: {who}", "main.py": main, **utils})

    assert [testing.run(tmp_path / who).output["who"] for who in "aba"] == ["a", "b", "a"]


def test_a_command_gets_its_input_only_on_standard_input_and_no_shell(folder):
    script = 'printf \'{"in": %s, "words": "%s", "in_folder": "%s", "user": "%s", "left": %s,'
    script += ' "run": "%s"}\' "$(cat)" "$#:$*" "$(pwd -P)" "$SKILLWAY_USER" "$SKILLWAY_REMAINING"'
    script += ' "$SKILLWAY_RUN_ID"'
    yaml = "command: sh tool.sh 'a b' $HOME * 1.10\ninputs: {self: str, n: {default: 7}}"
    write_folder(folder, {"skill.yaml": yaml, "tool.sh": script})
    text = "$(touch made); 你好\n"

    output = testing.run(folder, {"self": text}, user="ann", timeout=50).output

    assert output["in"] == {"self": text, "n": 7}
    assert output["words"] == "4:a b $HOME * 1.10"
    assert (output["in_folder"], output["user"]) == (str(folder.resolve()), "ann")
    assert 0 < output["left"] <= 50
    assert len(output["run"]) == 32
    assert not (folder / "made").exists()


@pytest.mark.parametrize(("line", "echoed"), [("cat", True), ("echo {}", False)])
def test_a_large_input_blocks_nothing_whether_or_not_it_is_read(folder, line, echoed):
    write_folder(folder, {"skill.yaml": f"command: {line}\ninputs: {{text: str}}"})
    input = {"text": "x" * 2**21}

    assert testing.run(folder, input).output == (input if echoed else {})


def report(code):
    return f"print(json.dumps({{'error': {{'code': '{code}', 'message': 'Gone.'}}}})); sys.exit(1)"


@pytest.mark.parametrize(
    ("code", "reason", "blame", "words"),
    [
        ("sys.exit('no disk')", "SERVICE_FAILED", Blame.BACKEND, "exited with code 1: no disk"),
        ("print('{}'); sys.exit(3)", "SERVICE_FAILED", Blame.BACKEND, "exited with code 3"),
        ("os.kill(os.getpid(), 9)", "SERVICE_FAILED", Blame.BACKEND, "got SIGKILL"),
        ("pass", "INVALID_OUTPUT", Blame.BACKEND, "printed nothing"),
        ("print('Hi', {})", "INVALID_OUTPUT", Blame.BACKEND, "'Hi {}', and it is not valid JSON"),
        ("print([1])", "INVALID_OUTPUT", Blame.BACKEND, "'[1]', and it is not an object"),
        ("while 1: print('x' * 9999)", "LIMIT_EXCEEDED", Blame.CALLER, "limits.max_payload"),
        (report("OUT_OF_STOCK"), "OUT_OF_STOCK", Blame.CALLER, "Gone."),
        (report("UNAVAILABLE"), "UNAVAILABLE", Blame.BACKEND, "Gone."),
        (report("a b"), "SERVICE_FAILED", Blame.BACKEND, "'a b' cannot be an error code"),
    ],
)
def test_a_commands_failure_says_whose_it_is_and_why(command, code, reason, blame, words):
    error = failure(testing.run, command(code))

    assert (error.reason, error.blame) == (reason, blame)
    assert words in error.message


@pytest.mark.parametrize(("line", "logged"), [("'x'", 200), ("'x' * 1023", 64)])
def test_standard_error_is_logged_up_to_a_bound(command, line, logged):
    with capture_logs() as lines:
        testing.run(command(f"for _ in range(999): print({line}, file=sys.stderr)\nprint({{}})"))

    assert [each["event"][0] for each in lines[:-1]] == ["x"] * logged
    assert "is not logged" in lines[-1]["event"]


def test_what_a_command_leaves_behind_is_killed_and_does_not_hold_up_its_answer(folder):
    script = "sleep 100 &\necho $! > pids\necho {}"
    write_folder(folder, {"skill.yaml": "command: sh tool.sh", "tool.sh": script})

    assert testing.run(folder).output == {}
    eventually(lambda: not is_running(*pids_in(folder)))


def test_a_command_that_outlasts_its_deadline_is_killed_with_its_children(folder):
    error = failure(testing.run, write_folder(folder, HANGS), timeout=1)

    assert error.reason == "DEADLINE_EXCEEDED"
    assert len(pids_in(folder)) == 2
    eventually(lambda: not any(map(is_running, pids_in(folder))))


def test_a_plain_service_imports_no_yaml_or_schema_library():
    code = "import sys, skillway_cli.supervisor.child\n"
    code += "print([name for name in ('ruamel.yaml', 'jsonschema_rs') if name in sys.modules])"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_the_manuals_samples_work(tmp_path):
    blocks = re.findall(r"```\w+\n# (\S+)\n(.*?)```", (ROOT / "docs/folders.md").read_text(), re.S)
    write_folder(tmp_path, dict(blocks))

    assert testing.run(tmp_path / "greet", {"name": "Ann"}).output == {"greeting": "Hello, Ann"}
    assert testing.run(tmp_path / "today").output["date"].count("-") == 2


def test_whole_numbers_and_defaults_are_put_right_at_any_depth(folder):
    fields = "{n: int | None, ns: 'list[int]', box: {type: object, properties: {w: {default: 1}}}}"
    code = "def run(**given): return {'seen': repr(given)}"
    skill = write_folder(folder, {"skill.yaml": f"name: deep\ninputs: {fields}", "main.py": code})

    outcome = testing.run(skill, {"n": 2.0, "ns": [3.0], "box": {}})

    assert outcome.output["seen"] == "{'n': 2, 'ns': [3], 'box': {'w': 1}}"


def test_a_child_that_escapes_does_not_hold_up_the_answer(folder):
    code = "import os, time\nif os.fork() == 0:\n os.setsid(); time.sleep(5); os._exit(0)\n"
    files = {
        "skill.yaml": f"name: parent\n{COMMAND}",
        "tool.py": code + "time.sleep(0.2); print({})",
    }

    assert testing.run(write_folder(folder, files), timeout=4).output == {}
