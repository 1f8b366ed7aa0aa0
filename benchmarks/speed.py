"""Calls a second and latency, for Skillway and the baseline in turn."""

import json
import statistics
from collections.abc import Awaitable, Callable
from functools import partial

import grpc
from google.protobuf.wrappers_pb2 import Int64Value, StringValue

from benchmarks import baseline
from benchmarks.load import Post, Timing, drive, h2load
from benchmarks.report import Row
from skillway import AsyncClient
from skillway.v1.router_pb2 import InvokeRequest
from skillway.v1.router_pb2_grpc import RouterStub

TEXT = (
    "The quick brown fox jumps over the lazy dog, and then it takes a well-earned nap in the sun."
)
WORDS = len(TEXT.split())
Trial = Callable[[], Awaitable[Timing]]


async def in_turn(ours: Trial, theirs: Trial, rounds: int) -> list[tuple[Timing, Timing]]:
    return [(await ours(), await theirs()) for _ in range(rounds + 1)][1:]  # The first warms up.


def compare(name: str, pairs: list[tuple[Timing, Timing]], target: float | None = None) -> Row:
    ours, theirs = (
        statistics.median(each.rate for each in side) for side in zip(*pairs, strict=True)
    )
    ratios = sorted(one.rate / other.rate for one, other in pairs)
    ratio = statistics.median(ratios)
    spread = f"{ratio:.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    goal = f"at least {target:g}x" if target else ""
    return Row(name, f"{ours:,.0f}/s", f"{theirs:,.0f}/s", spread, goal, ratio >= (target or 0))


def compare_latency(name: str, pairs: list[tuple[Timing, Timing]], figure: str) -> Row:
    ours, theirs = (
        statistics.median(getattr(each, figure) for each in side)
        for side in zip(*pairs, strict=True)
    )
    return Row(name, f"{ours * 1e3:.2f} ms", f"{theirs * 1e3:.2f} ms", f"{theirs / ours:.2f}x")


async def measure(router: str, envoy: str, rounds: int, seconds: float) -> list[Row]:
    async with (
        AsyncClient(router) as client,
        grpc.aio.insecure_channel(router) as to_router,
        grpc.aio.insecure_channel(envoy) as to_envoy,
    ):
        invoke = RouterStub(to_router).Invoke
        count = to_envoy.unary_unary(
            baseline.COUNT, StringValue.SerializeToString, Int64Value.FromString
        )
        echo = to_envoy.unary_unary(
            baseline.ECHO, StringValue.SerializeToString, StringValue.FromString
        )

        async def our_count(text: str = TEXT, skill: str = "count") -> object:
            return (await client.call(skill, {"text": text}))["words"]

        async def our_stock_count() -> object:
            reply = await invoke(
                InvokeRequest(target="count", input_json=json.dumps({"text": TEXT}))
            )
            return json.loads(reply.output_json)["words"]

        async def their_count(text: str = TEXT) -> object:
            return (await count(StringValue(value=text))).value

        async def our_echo(text: str) -> object:
            return (await client.call("echo", {"text": text}))["text"]

        async def their_echo(text: str) -> object:
            return (await echo(StringValue(value=text))).value

        async def race(
            ours: Callable[[], Awaitable[object]],
            theirs: Callable[[], Awaitable[object]] = their_count,
            expected: object = WORDS,
            callers: int = 64,
        ) -> list[tuple[Timing, Timing]]:
            run = partial(drive, expected=expected, callers=callers, seconds=seconds)
            return await in_turn(partial(run, ours), partial(run, theirs), rounds)

        async def race_h2load(connections: int) -> list[tuple[Timing, Timing]]:
            request = InvokeRequest(target="count", input_json=json.dumps({"text": TEXT}))
            sample = await invoke(request)
            sample.elapsed.nanos = 2**14  # The shortest that a real time is written.
            run = partial(h2load, connections=connections, calls=int(8000 * seconds))
            our_url = f"http://{router}/skillway.v1.Router/Invoke"
            their_url = f"http://{envoy}{baseline.COUNT}"
            return await in_turn(
                partial(
                    run, Post.grpc(our_url, request, sample.ByteSize()), partial(our_count, "")
                ),
                partial(
                    run, Post.grpc(their_url, StringValue(value=TEXT), 2), partial(their_count, "")
                ),
                rounds,
            )

        rows = [
            compare("Python client, 64 in flight", await race(our_count), 4),
            compare(
                "The same, to a plain `def`",
                await race(partial(our_count, skill="count_in_thread")),
            ),
            compare("h2load, 64 in flight on 8 connections", await race_h2load(8), 1),
            compare("h2load, 64 in flight on 1 connection", await race_h2load(1)),
            compare("grpc.aio client, 64 in flight on 1 connection", await race(our_stock_count)),
        ]
        for name, call in (("Python client", our_count), ("grpc.aio client", our_stock_count)):
            pairs = await race(call, callers=1)
            rows += [
                compare_latency(f"{name}, one caller, {f}", pairs, f) for f in ("median", "p99")
            ]
        for name, size in (("64 KiB", 2**16), ("1 MiB", 2**20)):
            text = (TEXT * (size // len(TEXT) + 1))[:size]
            pairs = await race(partial(our_echo, text), partial(their_echo, text), text)
            rows.append(compare(f"Python client, {name} each way, 64 in flight", pairs))
        return rows
