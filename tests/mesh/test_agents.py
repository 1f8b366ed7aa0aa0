"""Nested calls: who may make them, and the deadline and limits that they share."""

import asyncio
import json
import threading

import grpc
import pytest

from skillway import AsyncClient
from skillway.v1 import link_pb2, router_pb2, router_pb2_grpc
from support.stage import eventually, failure, nested

HANG = {"do": "hang"}


@pytest.fixture(scope="module")
def mesh(shared_stage):
    client = shared_stage.start(
        routes={"brief": {"timeout": "300ms"}},
        limits={"max_depth": 3, "max_calls_per_run": 10, "max_payload": "1MiB"},
    )
    client.leaf, client.middle, client.top, *_ = shared_stage.puppets(
        "leaf",
        ("middle", {"uses": ["leaf"]}),
        ("top", {"uses": ["middle", "leaf", "brief", "ghost"]}),
        ("summit", {"uses": ["top"]}),
        ("brief", {"timeout": 60}),
        ("hasty", {"timeout": 7}),
    )
    client.router = shared_stage.router
    return client


def deep(input):
    return nested("middle", nested("leaf", input))


def facts_of(output, hops):
    for _ in range(hops):
        output = output["results"][0]["output"]
    return output["facts"]


def test_a_nested_call_knows_its_run_and_its_caller(mesh):
    reply = mesh.invoke("top", deep({}))

    facts = [facts_of(reply.output, hops) for hops in range(3)]

    assert [each["caller"] for each in facts] == [None, "top", "middle"]
    assert {each["run_id"] for each in facts} == {reply.run_id}
    assert len({each["idempotency_key"] for each in facts}) == 3


def test_each_hop_gets_what_is_left_of_one_deadline(mesh):
    input = {"sleep": 0.2, **nested("middle", {"sleep": 0.2, **nested("leaf")})}

    output = mesh.call("top", input, timeout=20)

    top, middle, leaf = (facts_of(output, hops)["remaining"] for hops in range(3))
    assert 10 < leaf < middle - 0.15 < top - 0.3 < 19.7


@pytest.mark.parametrize(
    ("name", "timeout", "least"),
    [("leaf", None, 30), ("top", None, 600), ("leaf", 99, 30), ("hasty", 99, 7), ("hasty", 5, 5)],
)
def test_every_call_has_the_least_of_the_deadlines_that_apply(mesh, name, timeout, least):
    assert least - 2 < mesh.call(name, timeout=timeout)["facts"]["remaining"] <= least


def test_a_childs_timeout_cannot_outlast_its_parents(mesh):
    output = mesh.call("top", nested("leaf", timeout=25), timeout=5)

    assert facts_of(output, 1)["remaining"] <= 5


def test_a_routes_timeout_stops_a_child_and_the_agent_can_go_on(mesh):
    output = mesh.call("top", nested("brief", HANG, catch=True))

    assert output["results"][0]["reason"] == "DEADLINE_EXCEEDED"


def test_a_deadline_stops_the_deepest_call_and_names_it(mesh):
    error = failure(mesh.call, "top", deep({**HANG, "tag": "late"}), timeout=1)

    assert (error.reason, error.service) == ("DEADLINE_EXCEEDED", "leaf")
    eventually(lambda: mesh.leaf.journal("cancelled", "late"))


@pytest.mark.parametrize("timeout", [0, -1])
def test_a_call_with_no_time_never_starts(mesh, timeout):
    mesh.call("leaf")

    error = failure(mesh.call, "leaf", {"tag": "too late"}, timeout=timeout)

    assert (error.reason, error.started) == ("DEADLINE_EXCEEDED", False)
    assert not mesh.leaf.journal(tag="too late")


@pytest.mark.parametrize("how", ["cancel", "hang up", "Invoke", "InvokeStream"])
async def test_cancellation_reaches_the_deepest_call(mesh, how):
    input = deep({**HANG, "tag": how})
    async with (
        AsyncClient(mesh.address) as client,
        grpc.aio.insecure_channel(mesh.address) as stock,
    ):
        if how.startswith("Invoke"):
            request = router_pb2.InvokeRequest(target="top", input_json=json.dumps(input))
            call = getattr(router_pb2_grpc.RouterStub(stock), how)(request)
        else:
            call = asyncio.create_task(client.call("top", input))
        await asyncio.to_thread(eventually, lambda: mesh.leaf.journal(tag=how))

        if how == "hang up":
            await client.close()
            await asyncio.wait([call])
            assert call.exception().reason == "OUTCOME_UNKNOWN"
        else:
            call.cancel()

        await asyncio.to_thread(eventually, lambda: mesh.leaf.journal("cancelled", how), 10)


def test_children_end_with_their_parent(mesh):
    orphan = {"name": "leaf", "input": {**HANG, "tag": "orphan"}}
    failing = {"name": "leaf", "input": {"sleep": 0.2, "do": "NOT_FOUND"}}

    error = failure(mesh.call, "top", {"calls": [orphan, failing], "at_once": True})

    assert error.reason == "NOT_FOUND"
    eventually(lambda: mesh.leaf.journal("cancelled", "orphan"), 10)


def test_an_agent_reaches_only_what_it_uses(mesh):
    agent, skill = (failure(mesh.call, name, nested("hasty")) for name in ("middle", "leaf"))

    assert (agent.reason, agent.service) == ("UNDECLARED_DEPENDENCY", "middle")
    assert "'middle' calls 'hasty', which it does not declare. Add it to `uses`" in agent.message
    assert "Make it an @agent" in skill.message


def test_a_missing_dependency_is_named(mesh):
    error = failure(mesh.call, "top", nested("ghost"))

    assert (error.reason, error.service) == ("MISSING_DEPENDENCY", "ghost")
    assert "'top' uses 'ghost', which is not running" in error.message
    assert "uses 'ghost', which is not running" in mesh.router.versions("top")["1.0.0"].notes


def test_a_run_is_limited_in_depth_and_in_calls(mesh):
    too_deep = failure(mesh.call, "summit", nested("top", deep({})))
    too_many = failure(mesh.call, "top", {"calls": [{"name": "leaf"}] * 10})

    assert "summit -> top -> middle -> leaf is deeper than limits.max_depth (3)" in too_deep.message
    assert "limits.max_calls_per_run (10)" in too_many.message
    assert len(mesh.call("top", {"calls": [{"name": "leaf"}] * 9})["results"]) == 9


def test_the_routers_payload_limit_holds_for_a_services_output_too(mesh):
    error = failure(mesh.call, "top", nested("leaf", {"do": "inflate", "value": 2**20}))

    assert (error.reason, error.service) == ("LIMIT_EXCEEDED", "leaf")
    assert "The output is" in error.message
    assert "limits.max_payload (1,048,576)" in error.message
    assert len(mesh.call("leaf", {"do": "inflate", "value": 10**6})["value"]) == 10**6


def test_a_client_cannot_pose_as_an_agent_or_a_user(mesh):
    context = {"user": "root", "caller": "top", "run_id": "forged"}
    call = {"id": 1, "target": "leaf", "json": b"{}", "parent_id": 1, "context": context}
    hung_up = threading.Event()

    def messages():
        yield link_pb2.LinkMessage(hello={}, calls=[call])
        hung_up.wait()

    with grpc.insecure_channel(mesh.address) as channel:
        answers = router_pb2_grpc.RouterStub(channel).Link(messages())
        result = next(message.results[0] for message in answers if message.results)
        hung_up.set()

    facts = json.loads(result.json)["facts"]
    assert (facts["user"], facts["caller"]) == (None, None)
    assert facts["run_id"] != "forged"


def test_a_cycle_is_refused_by_its_path(stage):
    client = stage.start()
    a, _ = stage.puppets(("a", {"uses": ["b"]}), ("b", {"uses": ["a"]}))

    error = failure(client.call, "a")

    assert error.reason == "DEPENDENCY_CYCLE"
    assert "a -> b -> a" in error.message
    assert "b -> a -> b" in stage.router.versions("b")["1.0.0"].notes[0]
    assert a.runs == 0


def test_a_new_version_that_closes_a_cycle_does_not_stop_the_sound_ones(stage):
    client = stage.start(routes={"b": {"weights": {"1.0.0": 1, "2.0.0": 1}}})
    stage.puppets(("a", {"uses": ["b"]}), "b", ("b", {"version": "2.0.0", "uses": ["a"]}))

    served = {client.call("a", nested("b"))["results"][0]["version"] for _ in range(20)}

    assert served == {"1.0.0"}
    assert "b -> a -> b" in failure(client.call, "b", version="2").message


def test_a_callers_own_fallback_also_covers_a_dependency_that_is_down(stage):
    client = stage.start()
    uses = ("boss", {"uses": ["middle", "spare"]}), ("middle", {"uses": ["model"]})
    *_, model = stage.puppets(*uses, "model")
    stage.puppet("spare", uses=["model"])
    model.behave("UNAVAILABLE")

    def call(**options):
        return client.call("boss", nested("middle", nested("model"), **options))

    assert failure(call).service == failure(call, fallback="spare").service == "model"
    assert [each["caller"] for each in model.journal()] == ["middle", "middle", "spare"]
    assert failure(call, fallback="model").reason == "UNDECLARED_DEPENDENCY"
    assert failure(client.call, "model", retries=1).reason == "INVALID_INPUT"
