"""Agents behind a real router, with `llm_chat` and a fake provider: memory, budgets and replay."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillway import AsyncClient, Usage
from skillway.v1 import runs_pb2
from support.keys import secure
from support.provider import HOLD, Provider, Raw, Say, call, chunk, in_order, refuse
from support.stage import SUPPORT, eventually, failure


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="module")
def mesh(shared_stage, provider):
    stage = shared_stage
    stage.keys = secure(stage)
    stage.bank = stage.new_folder()
    editor = {"version": "1.0.0", "model": "model", "system_prompt": "Edit.", "uses": ["pay"]}
    project = {
        **stage.keys.config,
        "services": {
            "model": provider.service(),
            "pay": {"run": f"{SUPPORT / 'bank.py'}", "env": "BANK"},
        },
        "routes": {
            "model": {"prices": {"input": 1000, "output": 2000}},
            "editor": {"weights": {"1.0.0": 1, "2.0.0": 1}},
        },
        "agents": {
            "editor": editor,
            "boss": {
                "model": "model",
                "uses": ["editor"],
                "budget": {"tokens": 100},
                "memory": False,
            },
        },
    }
    stage.write("skillway.yaml", json.dumps(project))
    stage.write("next.yaml", json.dumps({**editor, "name": "editor", "version": "2.0.0"}))
    stage.client = stage.dev("next.yaml", env={"BANK": str(stage.bank)})
    return stage


def recite(body):
    return "|".join(each["content"] for each in body["messages"] if each["role"] == "user")


async def test_200_conversations_at_once_from_several_users_never_mix(mesh, provider):
    provider.script = recite

    async def talk(client, user, number):
        said, versions = [], set()
        for turn in range(2):
            said.append(f"{user} {number} {turn}")
            reply = await client.invoke(
                "editor", {"message": said[-1], "conversation": f"c{number}"}
            )
            assert reply.output == {"answer": "|".join(said)}
            versions.add(reply.version)
        (version,) = versions
        return version

    async def as_user(user):
        credentials = mesh.credentials | {"token": mesh.keys.token("call:editor", user=user)}
        async with AsyncClient(mesh.router.address, **credentials) as client:
            return await asyncio.gather(*(talk(client, user, number) for number in range(50)))

    versions = await asyncio.gather(*map(as_user, ["u1", "u2", "u3", "u4"]))

    assert set(versions[0]) == {"1.0.0", "2.0.0"}, "each conversation sticks to one of them"


def test_two_turns_at_once_are_both_remembered_and_the_user_can_forget_them(mesh, provider):
    both = asyncio.Barrier(2)

    async def meet(body):
        await both.wait()
        return "Noted."

    def say(message):
        return mesh.client.call("editor", {"message": message, "conversation": "pair"})["answer"]

    provider.script = meet
    with ThreadPoolExecutor() as pool:
        list(pool.map(say, "ab"))
    provider.script = recite

    assert say("c") in ("a|b|c", "b|a|c")
    mesh.client.call("memory", {"action": "forget", "conversation": "pair", "agent": "editor"})
    assert say("d") == "d"


def test_text_reasoning_and_tools_stream_and_the_tree_is_counted(mesh, provider):
    paying = Say(reasoning="Hm.", calls=[call("pay", tag="s", step=0, amount=5)])
    provider.script = in_order(paying, "It is paid.")

    with mesh.client.stream("editor", {"message": "Pay."}) as events:
        kinds = [each.kind for each in events]

    assert kinds == ["reasoning", "tool_call", "tool_result", "text", "text", "text"]
    assert events.reply.usage == Usage(20, 10, cost=0.04)


def test_a_models_error_does_not_run_a_finished_tool_again(mesh, provider):
    provider.script = in_order(Say(calls=[call("pay", tag="once", step=0, amount=5)]), refuse(500))

    error = failure(mesh.client.call, "editor", {"message": "Pay."})

    assert (error.service, error.started) == ("model", True)
    assert (mesh.bank / "paid").read_text().count("once") == 1


def test_dozens_of_sub_agents_share_one_budget(mesh, provider):
    def delegate(body):
        wishes = [call("editor", message=f"Part {number}.") for number in range(40)]
        is_boss = body["messages"][0]["role"] == "user"
        return Say(calls=wishes if is_boss else [call("nothing")], usage=(20, 10))

    provider.script, before = delegate, len(provider.requests)
    error = failure(mesh.client.call, "boss", {"message": "Go."})

    assert (error.reason, error.service) == ("BUDGET_EXCEEDED", "boss")
    assert "budget.tokens (100)" in error.message
    assert len(provider.requests) - before <= 1 + 40 + 2, "only calls that were under way went on"


def test_a_reply_that_runs_past_the_budget_is_stopped_halfway(mesh, provider):
    provider.script = lambda _: Raw([chunk(content="word " * 500), HOLD])
    provider.abandoned.clear()

    assert failure(mesh.client.call, "boss", {"message": "Go."}).reason == "BUDGET_EXCEEDED"
    eventually(provider.abandoned.is_set)


def test_when_the_caller_leaves_the_request_is_closed_and_its_usage_recorded(mesh, provider):
    provider.script = lambda _: Raw([chunk(content="word " * 300), HOLD])
    provider.abandoned.clear()

    def newest():
        return mesh.router.runs.list(limit=1).runs[0]

    with mesh.client.stream("editor", {"message": "Go."}) as events:
        next(iter(events))
        eventually(lambda: newest().tokens > 300)

    eventually(provider.abandoned.is_set)
    assert (newest().status, newest().tokens > 300) == (runs_pb2.RUN_STATUS_CANCELLED, True)


def test_a_run_replays_with_the_model_stopped(mesh, provider):
    provider.script = in_order(Say(calls=[call("pay", tag="replay", step=0, amount=5)]), "Paid.")
    run_id = mesh.client.invoke("editor", {"message": "Pay.", "conversation": "r"}).run_id
    requests = len(provider.requests)
    mesh.router.admin.disable("model")

    replay = mesh.router.runs.replay(run_id)

    mesh.router.admin.enable("model")
    assert (replay.verdict, replay.output_json) == (
        runs_pb2.REPLAY_VERDICT_SAME,
        '{"answer":"Paid."}',
    )
    assert (len(provider.requests), (mesh.bank / "paid").read_text().count("replay")) == (
        requests,
        1,
    )


def test_a_changed_agent_is_reported_as_diverged_and_where(mesh, provider):
    provider.script = recite
    run_id = mesh.client.invoke("editor", {"message": "Hi."}, version="2.0.0").run_id
    file = mesh.folder / "next.yaml"
    file.write_text(file.read_text().replace("Edit.", "Translate."))
    eventually(lambda: "reloaded editor" in mesh.router.log)

    replay = eventually(lambda: (it := mesh.router.runs.replay(run_id)).differences and it)

    assert replay.verdict == runs_pb2.REPLAY_VERDICT_DIVERGED
    (where,) = replay.differences
    assert (where.call, where.field) == ("editor > model", "input.messages[0].content")
    assert (where.before, where.after) == ('"Edit."', '"Translate."')
