"""Events: in order, at the reader's pace, and never in the way of other calls."""

import json
import time

import grpc
import pytest

from skillway import AsyncClient, MeshError
from skillway.v1 import router_pb2, router_pb2_grpc
from support.stage import eventually


@pytest.fixture(scope="module")
def mesh(shared_stage):
    client = shared_stage.start()
    client.leaf = shared_stage.puppet("leaf")
    client.router = shared_stage.router
    return client


def emitted(mesh):
    return mesh.router.instances("leaf")[0].report.metrics.get("emitted", 0)


def stock_stream(channel, input):
    request = router_pb2.InvokeRequest(target="leaf", input_json=json.dumps(input))
    return router_pb2_grpc.RouterStub(channel).InvokeStream(request)


@pytest.mark.parametrize(("count", "size"), [(3000, 1), (5, 700_000)])
def test_events_come_in_order_and_then_the_reply(mesh, count, size):
    with mesh.stream("leaf", {"events": count, "value": "x" * size}) as stream:
        events = list(stream)

    assert [each.data["number"] for each in events] == list(range(count))
    assert {(each.kind, len(each.data["value"])) for each in events} == {("tick", size)}
    assert stream.reply.served_by == "leaf"


def test_a_caller_that_does_not_stream_gets_only_the_output(mesh):
    assert mesh.call("leaf", {"events": 5000, "value": 1})["value"] == 1


def test_an_error_after_events_is_the_backends_own(mesh):
    input = {"events": 200, "do": "NOT_FOUND"}
    with grpc.insecure_channel(mesh.address) as channel:
        for _ in range(20):
            received = []
            with pytest.raises(grpc.RpcError) as caught:
                received.extend(stock_stream(channel, input))

            assert caught.value.code() is grpc.StatusCode.NOT_FOUND
            assert len(received) == 200

    received = []
    with pytest.raises(MeshError, match="as asked"), mesh.stream("leaf", input) as stream:
        received.extend(stream)
    assert len(received) == 200


async def test_a_slow_reader_stalls_only_itself(mesh):
    before = emitted(mesh)
    async with (
        AsyncClient(mesh.address) as client,
        client.stream("leaf", {"events": 2000, "value": "x" * 10_000}) as stream,
    ):
        await anext(stream)
        for number in range(200):
            assert (await client.call("leaf", {"value": number}))["value"] == number

        assert emitted(mesh) - before < 100, "about 256 KiB for each of the two hops"
        assert len([event async for event in stream]) == 1999


def test_a_slow_readers_timeout_is_not_the_backends_failure(mesh):
    for _ in range(25):
        mesh.call("leaf")
    for _ in range(3):
        with mesh.stream("leaf", {"events": 2000, "value": "x" * 10_000}, timeout=0.5) as stream:
            time.sleep(0.7)
            with pytest.raises(MeshError, match=r"time|no answer"):
                list(stream)

    assert mesh.router.state_of(mesh.leaf.address) == "READY"


def test_leaving_a_stream_early_cancels_the_call(mesh):
    with mesh.stream("leaf", {"events": 10**9, "tag": "linked"}) as stream:
        next(iter(stream))
    with grpc.insecure_channel(mesh.address) as channel:
        messages = stock_stream(channel, {"events": 10**9, "tag": "stock"})
        next(messages)
        messages.cancel()

        eventually(lambda: mesh.leaf.journal("cancelled", "linked"), 10)
        eventually(lambda: mesh.leaf.journal("cancelled", "stock"), 10)
        eventually(mesh.router.is_idle)
