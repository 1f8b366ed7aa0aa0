"""`skillway chat`, with real agents and a fake model."""

import json
import os
import pty
import re
import select
import signal
import subprocess

import pytest

from support.provider import HOLD, Provider, Raw, Say, call, chunk, in_order, refuse
from support.stage import PATIENCE, SKILLWAY, eventually

AGENTS = """
agents:
  helper: {model: model, uses: [word_count], max_turns: 2}
  rater:
    model: model
    memory: false
    inputs: {review: string, scale: integer}
    outputs: {stars: integer}
"""


@pytest.fixture(scope="module")
def provider(shared_stage):
    with Provider() as provider:
        services = {
            "model": provider.service(),
            **{name: {"run": f"skillway_skills.{name}"} for name in ("word_count", "memory")},
        }
        routes = {"model": {"prices": {"input": 1, "output": 2}}}
        shared_stage.write("skillway.yaml", json.dumps({"services": services, "routes": routes}))
        shared_stage.dev("skillway.yaml", shared_stage.write("agents.yaml", AGENTS))
        yield provider


@pytest.fixture
def chat(shared_stage, provider):
    def chat(lines, *arguments, replies=("Hello.",)):
        provider.script = in_order(*replies)
        router = shared_stage.router.address
        return shared_stage.run("chat", *arguments, "--router", router, input=lines)

    return chat


def last_heard(provider):
    return [each["content"] for each in provider.requests[-1]["messages"]]


def test_the_answer_goes_to_stdout_and_the_work_to_stderr(chat):
    replies = Say(reasoning="I will count.", calls=[call("word_count", text="a b")]), "Two words."

    done = chat("Count.\n", "helper", replies=replies)

    assert (done.returncode, done.stdout) == (0, "Two words.\n")
    _, thinking, tool_call, result, spent = done.stderr.splitlines()
    assert thinking == "[thinking] I will count."
    assert tool_call == '-> word_count {"text": "a b"}'
    assert result.startswith('<- word_count {"words":2')
    assert spent.startswith("[20 tokens in, 10 out, cost 0.00004, ")


def test_a_conversation_is_new_unless_it_is_named(chat, provider):
    first = chat("One.\n\nTwo.", "helper")
    chat("Apart.\n", "helper")
    assert last_heard(provider) == ["Apart."]

    chat("Three.\n", "helper", *re.search(r"--conversation \w+", first.stderr)[0].split())

    assert last_heard(provider) == ["One.", "Hello.", "Two.", "Hello.", "Three."]


def test_an_unfinished_answer_is_marked(chat):
    done = chat("Go.\n", "helper", replies=[Say("Half of", finish_reason="length")])

    assert done.stdout == "Half of\n"
    assert "[unfinished] The model's reply was cut off" in done.stderr


def test_a_failed_turn_is_reported_and_the_chat_goes_on(chat):
    done = chat("One.\nTwo.\n", "helper", replies=[refuse(402), "Paid."])

    assert (done.returncode, done.stdout) == (1, "Paid.\n")
    assert "error: NO_BALANCE: " in done.stderr


def test_a_model_cannot_send_control_codes(chat):
    code = "\x1b]0;title\x07\x9b2J"

    done = chat("Go.\n", "helper", replies=[Say(code, [call(code, code)], code), code])

    assert "\\u001b]0;title" in done.stdout
    assert not set("\x1b\x07\x9b") & set(done.stdout + done.stderr)


@pytest.mark.parametrize(
    ("line", "arguments"), [("Fine.", ["scale:=5"]), ('{"review": "Fine.", "scale": 5}', [])]
)
def test_an_agent_may_have_other_inputs_and_a_json_output(chat, provider, line, arguments):
    done = chat(line, "rater", *arguments, replies=['```json\n{"stars": 4}\n```'])

    assert json.loads(done.stdout) == {"stars": 4}
    assert json.loads(last_heard(provider)[-1]) == {"review": "Fine.", "scale": 5}
    assert "each turn stands alone" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["helpr"], "Did you mean 'helper'?"),
        (["rater", "--conversation", "mine"], "Leave out --conversation"),
        (["rater"], "takes a JSON object"),
    ],
)
def test_a_mistake_is_explained(chat, arguments, words):
    done = chat("Hello.\n", *arguments)

    assert done.returncode == 1
    assert words in done.stderr


def test_on_a_terminal_ctrl_c_cancels_the_turn_and_ctrl_d_ends(shared_stage, provider):
    provider.script = in_order(Raw([chunk(content="Once upon"), HOLD]), "Still here.")
    provider.abandoned.clear()
    ours, theirs = pty.openpty()
    command = [*SKILLWAY, "chat", "helper", "--router", shared_stage.router.address]
    process = shared_stage.nursery.spawn(
        command, env=shared_stage.env, stdin=theirs, stdout=theirs, stderr=subprocess.STDOUT
    )

    def expect(pattern):
        shown = b""
        while not re.search(pattern, shown, re.DOTALL):
            assert select.select([ours], [], [], PATIENCE)[0], shown
            shown += os.read(ours, 4096)

    with os.fdopen(ours, "wb", buffering=0) as keys, os.fdopen(theirs, "rb"):
        expect(b"> ")
        keys.write(b"Tell a story.\n")
        expect(b"Once upon")
        process.send_signal(signal.SIGINT)
        expect(rb"\[cancelled].*> ")
        eventually(provider.abandoned.is_set)
        keys.write(b"Hello?\n")
        expect(rb"Still here.*> ")
        keys.write(b"\x04")

        assert process.wait(PATIENCE) == 0
