"""What a caller sees of one call, through each kind of client."""

import asyncio
import json
import subprocess
import sys

import grpc
import pytest
from google.rpc import error_details_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_status import rpc_status

from skillway import AsyncClient, Client, errors
from skillway.v1 import router_pb2, router_pb2_grpc, service_pb2, service_pb2_grpc
from support.stage import eventually, failure, free_port, nested

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


@pytest.fixture(scope="module")
def mesh(shared_stage):
    client = shared_stage.start()
    client.leaf, client.relay = shared_stage.puppets("leaf", ("relay", {"uses": ["leaf"]}))
    client.router = shared_stage.router
    return client


@pytest.fixture
def channel(mesh):
    with grpc.insecure_channel(mesh.address, [("grpc.max_receive_message_length", -1)]) as channel:
        yield channel


def stock_call(channel, target, input, **options):
    text = input if isinstance(input, str) else json.dumps(input)
    request = router_pb2.InvokeRequest(target=target, input_json=text)
    return router_pb2_grpc.RouterStub(channel).Invoke(request, **options)


def stock_failure(*args, **options):
    with pytest.raises(grpc.RpcError) as caught:
        stock_call(*args, **options)
    info = error_details_pb2.ErrorInfo()
    assert rpc_status.from_call(caught.value).details[0].Unpack(info)
    return caught.value, info


def test_the_reply_says_who_served_it_and_how_long_it_took(mesh, channel):
    reply = mesh.invoke("leaf", {"sleep": 0.05})
    stock = stock_call(channel, "leaf", {"sleep": 0.05})

    for each in (reply, stock):
        assert (each.served_by, each.version, each.attempts) == ("leaf", "1.0.0", 1)
        assert each.instance == mesh.leaf.address
    assert reply.run_id == reply.output["facts"]["run_id"] != stock.run_id
    assert reply.elapsed >= 0.045
    assert stock.elapsed.ToMilliseconds() >= 45


@pytest.mark.parametrize(
    "value",
    [
        2**53 + 1,
        -(10**40),
        1.0,
        1e-7,
        "a\0b",
        "你好，世界 🌍",
        {"": [None, True]},
        "x" * (15 * 2**20),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_value_crosses_two_hops_unchanged(mesh, channel, value):
    input = nested("leaf", {"value": value})

    outputs = mesh.call("relay", input), json.loads(stock_call(channel, "relay", input).output_json)

    for output in outputs:
        returned = output["results"][0]["output"]["value"]
        assert type(returned) is type(value)
        assert returned == value


async def test_many_calls_that_together_are_past_the_payload_limit_all_succeed(mesh):
    values = [str(number % 10) * size for number, size in enumerate([200_000, 900_000, 9] * 40)]

    async with AsyncClient(mesh.address) as client:
        outputs = await asyncio.gather(*(client.call("leaf", {"value": each}) for each in values))

    assert [output["value"] for output in outputs] == values


@pytest.mark.parametrize(
    ("input", "complaint"),
    [
        ({"sleep": "long"}, "field 'sleep' must be of type number, not a string"),
        ({"slep": 1}, "there is no field 'slep'. Did you mean 'sleep'?"),
        ({"calls": [3]}, "field 'calls[0]' must be of type object, not an integer"),
        ([1], "it must be a JSON object, not an array"),
        ({"sleep": float("nan")}, "it is not valid JSON"),
        ({"value": object()}, "is not JSON"),
    ],
)
def test_a_wrong_payload_names_the_field_and_never_reaches_the_service(mesh, input, complaint):
    runs = mesh.leaf.runs

    error = failure(mesh.call, "leaf", input)

    assert isinstance(error, errors.InvalidInput)
    assert complaint in error.message
    assert not error.started
    assert mesh.leaf.runs == runs


def test_a_stock_client_gets_a_status_with_a_reason_and_the_service_at_fault(channel):
    error, info = stock_failure(channel, "relay", nested("leaf", {"do": "OUT_OF_STOCK"}))

    assert error.code() is grpc.StatusCode.FAILED_PRECONDITION
    assert error.details() == "as asked"
    assert (info.domain, info.reason) == ("skillway", "OUT_OF_STOCK")
    assert (info.metadata["service"], info.metadata["started"]) == ("leaf", "true")


def test_an_unknown_service_or_version_lists_the_near_ones(mesh):
    service, version = failure(mesh.call, "lief"), failure(mesh.call, "leaf", version="2")

    assert service.reason == "UNKNOWN_SERVICE"
    assert "Did you mean 'leaf'?" in service.message
    assert version.reason == "UNKNOWN_VERSION"
    assert "It has 1.0.0" in version.message


def test_a_payload_past_the_limit_is_refused_by_name_at_each_door(mesh, channel):
    too_much = "x" * (16 * 2**20)

    going_in = failure(mesh.call, "leaf", {"value": too_much})
    stock, info = stock_failure(channel, "leaf", {"value": too_much})

    assert (going_in.reason, info.reason) == ("LIMIT_EXCEEDED", "LIMIT_EXCEEDED")
    assert "limits.max_payload" in going_in.message
    assert "limits.max_payload" in stock.details()
    assert mesh.call("leaf", {"value": 1})["value"] == 1


@pytest.mark.parametrize(("depth", "allowed"), [(64, True), (65, False), (100_000, False)])
def test_json_may_nest_64_deep(channel, depth, allowed):
    text = '{"value":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"

    if allowed:
        assert stock_call(channel, "leaf", text).served_by == "leaf"
    else:
        assert "limits.max_json_nesting (64)" in stock_failure(channel, "leaf", text)[0].details()


def test_long_error_text_is_shortened_and_keeps_its_code(mesh, channel):
    input = {"do": "NOT_FOUND", "value": "没有" * 100_000}

    stock, info = stock_failure(channel, "leaf", input)
    linked = failure(mesh.call, "leaf", input)

    assert (stock.code(), info.reason) == (grpc.StatusCode.NOT_FOUND, "NOT_FOUND")
    assert isinstance(linked, errors.SkillError)
    assert linked.message == stock.details()
    assert linked.message.startswith("没有")
    assert linked.message.endswith("…")


def test_trace_context_reaches_the_deepest_call(mesh, channel):
    headers = {"traceparent": TRACE, "tracestate": "vendor=1"}
    stock = stock_call(channel, "relay", nested("leaf"), metadata=list(headers.items()))

    for output in (mesh.call("relay", nested("leaf"), **headers), json.loads(stock.output_json)):
        facts = output["results"][0]["output"]["facts"]
        assert facts["trace_headers"] == headers
        assert facts["trace_id"] == "0af7651916cd43dd8448eb211c80319c"


def test_a_malformed_trace_is_replaced(mesh):
    facts = mesh.call("leaf", traceparent="00-" + "0" * 32 + "-junk", tracestate="a=1")["facts"]

    assert facts["trace_id"] == facts["run_id"]
    assert "tracestate" not in facts["trace_headers"]


def test_router_and_services_have_standard_health_and_reflection(mesh):
    for address, service in ((mesh.address, "Router"), (mesh.leaf.address, "Service")):
        with grpc.insecure_channel(address) as channel:
            request = health_pb2.HealthCheckRequest(service=f"skillway.v1.{service}")
            health = health_pb2_grpc.HealthStub(channel).Check(request)
            listed = ProtoReflectionDescriptorDatabase(channel).get_services()

        assert health.status == health_pb2.HealthCheckResponse.SERVING
        assert f"skillway.v1.{service}" in listed


def test_a_python_service_also_answers_plain_calls(mesh):
    request = service_pb2.ServiceRequest(input_json='{"events": 2, "value": 7}')

    with grpc.insecure_channel(mesh.leaf.address) as channel:
        stub = service_pb2_grpc.ServiceStub(channel)
        response, messages = stub.Invoke(request), list(stub.InvokeStream(request))

    assert json.loads(response.output_json)["value"] == 7
    assert [each.WhichOneof("item") for each in messages] == ["event", "event", "response"]


def test_a_missing_router_is_one_clear_line():
    with Client(f"127.0.0.1:{free_port()}") as client:
        error = failure(client.call, "leaf")

    assert error.reason == "ROUTER_UNREACHABLE"
    assert "skillway dev" in error.message
    assert not error.started


def test_eight_threads_use_the_sync_client_beside_a_running_loop_silently(mesh):
    program = f"""
import asyncio, concurrent.futures, skillway
shared = skillway.Client({mesh.address!r})  # Left open on purpose.

def work(number):
    with skillway.Client({mesh.address!r}) as own:
        return [each.call("leaf", {{"value": number}})["value"] for each in (own, shared) * 100]

async def main():
    async with skillway.AsyncClient({mesh.address!r}) as client:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(concurrent.futures.ThreadPoolExecutor(8))
        threads = asyncio.gather(*(asyncio.to_thread(work, number) for number in range(8)))
        while not threads.done():
            await client.call("leaf")
        assert threads.result() == [[number] * 200 for number in range(8)]
    print("done")

asyncio.run(main())
shared.call("leaf")
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=90
    )

    assert (done.stdout, done.stderr, done.returncode) == ("done\n", "", 0)


async def test_cancels_that_race_the_start_of_calls_leak_no_slot(mesh):
    async with AsyncClient(mesh.address) as client:
        await client.call("leaf")
        for turns in range(40):
            input = nested("leaf", {"do": "hang"})
            calls = [asyncio.create_task(client.call("relay", input)) for _ in range(20)]
            await asyncio.sleep(turns * 0.0002)
            for call in calls:
                call.cancel()
            await asyncio.wait(calls)

        await asyncio.to_thread(eventually, mesh.router.is_idle)
        assert all(call.cancelled() for call in calls)


def test_a_client_in_a_forked_process_says_so_instead_of_hanging(mesh):
    program = f"""
import os, skillway
client = skillway.Client({mesh.address!r})
if os.fork() == 0:
    try:
        client.call("leaf")
    except skillway.SetupError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=60
    )

    assert "Start workers by spawn" in done.stdout
