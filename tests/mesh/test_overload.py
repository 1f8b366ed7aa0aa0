"""Caps, queues and memory."""

import asyncio
import contextlib
import json
from collections import Counter

import grpc
import psutil
import pytest

from skillway import AsyncClient, MeshError
from skillway.v1 import router_pb2, router_pb2_grpc
from support.stage import Router, eventually

THREADED = """
import time
from skillway import Context, Effects, skill

running = peak = 0

@skill(max_concurrency=2, effects=Effects.READ_ONLY)
def napper(ctx: Context, seconds: float) -> int:
    global running, peak
    running += 1
    peak = max(peak, running)
    time.sleep(seconds)
    running -= 1
    return peak
"""
FICKLE = """
import asyncio
from skillway import Context, SkillError, skill

@skill(max_concurrency=1000)
async def fickle(ctx: Context, do: str) -> None:
    if do == "raise":
        raise SkillError("UNAVAILABLE", "as asked")
    await ctx.emit("x" * 1000)
    await asyncio.sleep(60)
"""


async def outcomes(calls):
    results = await asyncio.gather(*calls, return_exceptions=True)
    return Counter(getattr(each, "reason", "OK") for each in results)


async def test_calls_past_the_cap_queue_and_those_past_the_queue_are_refused_by_name(stage):
    stage.start(routes={"narrow": {"max_queue": 3}})
    stage.puppet("narrow", max_concurrency=2)

    async with AsyncClient(stage.router.address) as client:
        calls = [asyncio.create_task(client.call("narrow", {"sleep": 0.3})) for _ in range(10)]

        assert await outcomes(calls) == {"OK": 5, "OVERLOADED": 5}
    assert "max_concurrency (2) with its max_queue (3)" in calls[-1].exception().message
    assert stage.router.is_idle()


async def test_overload_goes_to_the_fallback_even_for_side_effects(stage):
    stage.start(routes={"narrow": {"max_queue": 0, "fallback": "wide"}})
    writes = {"effects": "SIDE_EFFECTS"}
    narrow, wide = stage.puppets(("narrow", {"max_concurrency": 2, **writes}), ("wide", writes))

    async with AsyncClient(stage.router.address) as client:
        assert await outcomes(client.call("narrow", {"sleep": 0.3}) for _ in range(10)) == {
            "OK": 10
        }

    assert (narrow.runs, wide.runs) == (2, 8)
    assert stage.router.state_of(narrow.address) == "READY"


async def test_a_flood_of_stock_calls_gets_only_ok_or_resource_exhausted(stage):
    stage.start(limits={"max_runs_in_flight": 50})
    stage.puppet("leaf")
    request = router_pb2.InvokeRequest(target="leaf", input_json='{"sleep": 0.2}')

    async with grpc.aio.insecure_channel(stage.router.address) as channel:
        stub = router_pb2_grpc.RouterStub(channel)
        stage.router.freeze()  # So that they all wait inside gRPC, past its own limit of 3,000.
        calls = [stub.Invoke(request) for _ in range(5000)]
        await asyncio.sleep(0.5)
        stage.router.thaw()
        codes = Counter([await call.code() for call in calls])

    assert codes.keys() == {grpc.StatusCode.OK, grpc.StatusCode.RESOURCE_EXHAUSTED}


async def test_the_cap_holds_for_abandoned_threads_and_across_routers(stage):
    stage.write("napper.py", THREADED)
    stage.dev("napper.py")
    address = stage.router.instances("napper")[0].address
    other = Router(stage, "router", env={"SKILLWAY_DISCOVERY__ADDRESSES": address})

    async with AsyncClient(stage.router.address) as one, AsyncClient(other.address) as two:
        for _ in range(3):
            await outcomes(
                each.call("napper", {"seconds": 0.4}, timeout=0.05) for each in (one, two) * 2
            )

        await asyncio.to_thread(eventually, stage.router.is_idle)
        assert await one.call("napper", {"seconds": 0}) == {"result": 2}


async def test_an_instance_whose_threads_are_all_stuck_passes_calls_to_another(stage):
    stage.write("napper.py", THREADED.replace("max_concurrency=2", "max_concurrency=1"))
    stage.write("skillway.yaml", "services: {napper: {run: napper.py, replicas: 2}}")
    stage.dev()

    async with AsyncClient(stage.router.address) as client:
        await outcomes([client.call("napper", {"seconds": 60}, timeout=0.5)])

        for _ in range(20):
            assert await client.call("napper", {"seconds": 0}, timeout=10) == {"result": 1}


async def test_a_plain_def_does_not_block_its_service(stage):
    stage.write("napper.py", THREADED)
    stage.dev("napper.py")

    async with AsyncClient(stage.router.address) as client:
        long = asyncio.create_task(client.call("napper", {"seconds": 25}))
        while (await client.call("napper", {"seconds": 0}))["result"] < 2:
            pass

        assert not long.done()
        long.cancel()


@pytest.mark.slow
@pytest.mark.timeout(240)  # It needs both cores, and shares them with other tests.
async def test_memory_stays_flat_over_50_000_cancels_timeouts_and_exceptions(stage):
    stage.write("fickle.py", FICKLE)
    stage.dev("fickle.py")
    pids = stage.router.process.pid, stage.router.instances("fickle")[0].report.pid
    request = router_pb2.InvokeRequest(target="fickle", input_json=json.dumps({"do": "wait"}))

    async def cancel_linked():
        async with client.stream("fickle", {"do": "wait"}) as stream:
            await anext(stream)

    async def cancel_stock():
        call = router_pb2_grpc.RouterStub(channel).InvokeStream(request)
        await call.read()
        call.cancel()

    async def fail(do, timeout):
        with contextlib.suppress(MeshError):
            await client.call("fickle", {"do": do}, timeout=timeout)

    async def resident_after(calls):
        for _ in range(calls // 200):
            await asyncio.gather(
                *(cancel_linked() for _ in range(50)),
                *(cancel_stock() for _ in range(50)),
                *(fail("wait", 0.02) for _ in range(50)),
                *(fail("raise", None) for _ in range(50)),
            )
        await asyncio.to_thread(eventually, stage.router.is_idle)
        return [psutil.Process(pid).memory_info().rss / 1e6 for pid in pids]

    async with (
        AsyncClient(stage.router.address) as client,
        grpc.aio.insecure_channel(stage.router.address) as channel,
    ):
        before, after = await resident_after(10_000), await resident_after(50_000)

    assert max(late - early for early, late in zip(before, after, strict=True)) < 8, (before, after)
