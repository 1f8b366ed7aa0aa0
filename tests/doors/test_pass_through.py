"""An existing gRPC service behind the router, unchanged."""

import asyncio
import queue
import time

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from skillway.wire import failures
from support.keys import secure
from support.rollouts import phase
from support.shop import PROTO, Shop
from support.slices import READY, StandInApi
from support.stage import eventually, failure, free_port

CODES = grpc.StatusCode


def route(*shops, **options):
    backends = {f"{number}.0.0": shop.address for number, shop in enumerate(shops, 1)}
    return {"backends": backends, **options}


def refusal(call, *arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        list(call(*arguments, **options))
    return caught.value


@pytest.fixture(scope="module")
def shops(shared_stage):
    shops = Shop(shared_stage), Shop(shared_stage, name="shop.Stall", bare=True)
    routes = {each.service.full_name: route(each) for each in shops}
    shared_stage.start(routes=routes, limits={"max_payload": "8MiB"})
    shared_stage.wait_for(*shops)
    return shops


@pytest.fixture(params=[0, 1], ids=["with reflection", "without"])
def shop(shared_stage, shops, request):
    shop = shops[request.param]
    shop.calls = shop.stub(shared_stage.channel())
    yield shop
    eventually(shared_stage.router.is_idle)
    assert "Traceback" not in shared_stage.router.log


def test_all_four_kinds_of_call_pass(shop):
    calls, Note, large = shop.calls, shop.calls.Note, bytes(range(256)) * 20_000

    assert calls.Buy(Note(data=large)).data == large
    assert calls.Buy(Note()) == Note()
    assert [each.count for each in calls.Download(Note(count=300))] == list(range(300))
    assert calls.Upload(Note(text=word) for word in ("a", "", "c")).text == "a  c"
    assert calls.Upload(iter([])).text == ""
    turns = queue.Queue()
    chat = calls.Chat(iter(turns.get, None))
    assert ("greeting", "first") in chat.initial_metadata(), "before anything was sent"
    for word in ("ping", "pong"):
        turns.put(Note(text=word))
        assert next(chat).text == word
    turns.put(None)
    assert list(chat) == []


def test_metadata_and_trailers_pass_but_not_the_token_or_a_claim_to_be_someone(shop):
    echoed = [("echo", "one"), ("echo", "two"), ("echo-bin", b"\x00\xff")]
    own = [("authorization", "Bearer mine"), ("skillway-user", "root")]

    _, call = shop.calls.Buy.with_call(shop.calls.Note(tag="metadata"), metadata=echoed + own)

    assert list(call.initial_metadata()) == list(call.trailing_metadata()) == echoed
    (arrival,) = shop.journal(tag="metadata")
    assert {key for key, _ in arrival["metadata"]} == {"echo", "echo-bin", "user-agent"}


@pytest.mark.parametrize(
    "code", [CODES.NOT_FOUND, CODES.UNAVAILABLE, CODES.INTERNAL, CODES.DEADLINE_EXCEEDED]
)
def test_a_status_passes_with_its_details(shop, code):
    status = status_pb2.Status(code=code.value[0], message="\tsad ☹\r\n" + "x" * 1500)
    status.details.add().Pack(error_details_pb2.DebugInfo(detail="why"))
    request = shop.calls.Note(do=code.name, text=status.message, details=status.SerializeToString())

    assert rpc_status.from_call(refusal(shop.calls.Buy, request)) == status


def test_a_stream_that_fails_late_delivers_every_message_first_even_to_a_slow_reader(shop):
    counts = []

    def read_slowly():
        for each in shop.calls.Download(
            shop.calls.Note(count=200, data=bytes(50_000), do="ABORTED")
        ):
            counts.append(each.count)
            time.sleep(0.001)

    assert (refusal(read_slowly).code(), counts) == (CODES.ABORTED, list(range(200)))


def test_a_backend_that_refuses_an_upload_midway_keeps_its_own_status(shop):
    Note = shop.calls.Note
    for _ in range(40):
        notes = (
            Note(do="OUT_OF_RANGE" if at == 2 else "", data=bytes(30_000)) for at in range(500)
        )

        assert refusal(shop.calls.Upload, notes).code() is CODES.OUT_OF_RANGE


def test_the_deadline_and_a_cancel_reach_the_backend(shop):
    Note = shop.calls.Note
    shop.calls.Buy(Note(tag="none"))
    assert shop.journal(tag="none")[0]["remaining"] > 10**8

    late = refusal(shop.calls.Buy, Note(do="hang", tag="late"), timeout=1)
    assert late.code() is CODES.DEADLINE_EXCEEDED
    assert 0 < shop.journal(tag="late")[0]["remaining"] < 1.1
    for tag, method in (("unary", shop.calls.Buy.future), ("stream", shop.calls.Download)):
        call = method(Note(do="hang", tag=tag, count=1))
        eventually(lambda tag=tag: shop.journal(tag=tag))
        call.cancel()
        eventually(lambda tag=tag: shop.journal("cancelled", tag))


async def test_a_cancelled_upload_never_reaches_the_backend_as_a_whole_one(stage):
    arrivals, endings = asyncio.Queue(), asyncio.Queue()

    async def upload(_, context):
        ending = "cancelled"
        try:
            arrivals.put_nowait(await context.read())
            await context.read()
            await context.read()  # As in the router, to tell an end from a cancel.
            ending = "cancelled" if context.cancelled() else "whole"
        finally:
            endings.put_nowait(ending)
        return b""

    backend, address = grpc.aio.server(), f"127.0.0.1:{free_port()}"
    handlers = {"Upload": grpc.stream_unary_rpc_method_handler(upload)}
    backend.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("a.B", handlers)])
    backend.add_insecure_port(address)
    await backend.start()
    await asyncio.to_thread(stage.start, routes={"a.B": {"backends": address}})
    async with grpc.aio.insecure_channel(stage.router.address) as channel:
        for number in range(200):
            call = channel.stream_unary("/a.B/Upload")()
            await call.write(b"half")
            await arrivals.get()
            if number:
                call.cancel()
            else:
                await call.done_writing()
            assert await endings.get() == ("cancelled" if number else "whole")
    await backend.stop(None)


def test_what_is_not_there_or_too_large_gets_a_status_that_says_so(shared_stage, shop):
    channel, name = shared_stage.channel(), shop.service.full_name

    assert refusal(channel.unary_unary(f"/{name}/Nothing"), b"").code() is CODES.UNIMPLEMENTED
    unknown = refusal(channel.unary_unary("/shop.Nothing/Look"), b"")
    assert unknown.code() is CODES.UNIMPLEMENTED
    assert failures.error_info(unknown).reason == "UNKNOWN_SERVICE"
    assert "max_payload" in refusal(shop.calls.Buy, shop.calls.Note(data=bytes(2**23))).details()
    assert "takes no JSON" in failure(shared_stage.connect(shared_stage.router).call, name).message


def test_only_what_is_safe_to_repeat_goes_to_the_fallback(stage):
    main, spare = Shop(stage, "main"), Shop(stage, "spare", name="shop.Stall")
    routes = {
        "shop.Shop": route(main, fallback="shop.Stall", breaker={"failures": 99}),
        "shop.Stall": route(spare),
    }
    stage.start(routes=routes)
    stage.wait_for(main, spare)
    calls = main.stub(stage.channel())
    main.behave("UNAVAILABLE")

    assert calls.Look(calls.Note()).tag == "spare"
    assert calls.Upload(calls.Note(text=each) for each in "abcdef").text == "a b c d e f"
    assert refusal(calls.Buy, calls.Note(tag="buy")).code() is CODES.UNAVAILABLE
    assert refusal(calls.Download, calls.Note(tag="begun", count=1)).code() is CODES.UNAVAILABLE
    assert not spare.journal(tag="buy") + spare.journal(tag="begun")

    routes["shop.Shop"]["effects"] = {"Buy": "idempotent", "Look": "side_effects"}
    routes["shop.Stall"]["effects"] = "idempotent"
    stage.reconfigure(routes=routes)
    assert calls.Buy(calls.Note()).tag == "spare"
    assert refusal(calls.Look, calls.Note()).code() is CODES.UNAVAILABLE

    main.kill()
    stage.wait_for(main, state="unreachable")
    assert calls.Look(calls.Note()).tag == "spare", "it never started, so anything may"


def test_a_breaker_moves_even_unsafe_calls_off_a_failing_instance(stage):
    sick, well = Shop(stage, "sick", bare=True), Shop(stage, "well", bare=True)
    backends = [sick.address, well.address]
    stage.start(routes={"shop.Shop": {"backends": backends, "breaker": {"cooldown": "1h"}}})
    stage.wait_for(sick, well)
    calls = sick.stub(stage.channel())
    sick.behave("INTERNAL")

    codes = [calls.Look.future(calls.Note()).code() for _ in range(60)]

    assert codes.count(CODES.INTERNAL) == sick.runs == 3


def test_a_canary_is_judged_and_gated_like_any_other(stage):
    changed = PROTO.replace("int32 count", "string count")
    changed = changed.replace("do = 1; string tag = 2", "do = 2; string tag = 1")
    shops = Shop(stage, "1"), Shop(stage, "2"), Shop(stage, proto=changed), Shop(stage, bare=True)
    policy = {"min_calls": 20, "min_time": "100ms", "warm_up_calls": 0, "slow_factor": 1000}
    stage.start(routes={"shop.Shop": route(*shops, rollout=policy)})
    stage.wait_for(*shops)
    calls, admin = shops[0].stub(stage.channel()), stage.router.admin

    def roll_out():
        admin.start("shop.Shop", "2.0.0")
        while phase(status := admin.status("shop.Shop")) == "RUNNING":
            for _ in range(20):
                calls.Look(calls.Note())
        return phase(status), {calls.Look(calls.Note()).tag for _ in range(20)}

    assert "'Look.count' is `string count`" in failure(admin.start, "shop.Shop", "3.0.0").message
    assert (
        "'Look.do' no longer has the protobuf number 1"
        in failure(admin.start, "shop.Shop", "3.0.0").message
    )
    assert "no gRPC reflection" in failure(admin.start, "shop.Shop", "4.0.0").message
    shops[1].behave("INTERNAL")
    assert roll_out() == ("ROLLED_BACK", {"1"})
    shops[1].behave()
    assert roll_out() == ("PROMOTED", {"2"})


def test_a_backend_may_have_its_own_tls_and_learns_the_user(stage):
    keys = secure(stage)
    own, plain = Shop(stage, tls=keys.folder / "front"), Shop(stage, name="shop.Stall")
    by_name = own.address.replace("127.0.0.1", "localhost")
    routes = {
        "shop.Shop": {"backends": by_name, "backend_tls": "keys/ca.crt"},
        "shop.Stall": route(plain, forward_authorization=True),
    }
    stage.start(**keys.config, routes=routes)
    stage.wait_for(plain, state="TLS failed. Check the route's `backend_tls`")
    routes["shop.Stall"]["backend_tls"] = "none"
    stage.reconfigure(**keys.config, routes=routes)
    stage.wait_for(own, plain)
    token = "Bearer " + keys.token("call:shop.Shop", "call:shop.Stall", user="Zoë")

    for shop, forwarded in ((own, None), (plain, token)):
        calls = shop.stub(stage.channel())
        calls.Buy(calls.Note(), metadata=[("authorization", token)])
        arrived = dict(shop.journal()[0]["metadata"])
        assert (arrived["skillway-user"], arrived.get("authorization")) == ("Zo%C3%AB", forwarded)


def test_a_kubernetes_service_is_found_by_its_label(stage):
    shop = Shop(stage, "pod")
    with StandInApi().serving(stage.folder) as api:
        api.set(shop.address, READY, service="shop.Shop", version="1.2")
        stage.start({"KUBECONFIG": api.kubeconfig}, discovery={"kubernetes": True})
        stage.wait_for(shop)
        calls = shop.stub(stage.channel())

        assert calls.Look(calls.Note()).tag == "pod"
        assert list(stage.router.versions("shop.Shop")) == ["1.2.0"]


def test_what_callers_do_does_not_rest_an_instance(shared_stage, shops):
    shop = shops[0]
    channel = shared_stage.channel()
    calls = shop.stub(channel)
    for _ in range(300):
        calls.Look(calls.Note())

    for _ in range(4):
        watch = calls.Download(calls.Note(count=1, do="hang"), timeout=0.3)
        assert refusal(list, watch).code() is CODES.DEADLINE_EXCEEDED
    for method in ("Nothing", "Nothing", "Nothing", "../shop.Stall/Look"):
        assert (
            refusal(channel.unary_unary(f"/shop.Shop/{method}"), b"").code() is CODES.UNIMPLEMENTED
        )

    assert shared_stage.router.state_of(shop.address) == "READY"


def test_a_misspelt_method_under_effects_makes_nothing_repeatable(stage):
    shops = Shop(stage), Shop(stage)
    effects = {"*": "READ_ONLY", "Bye": "SIDE_EFFECTS"}
    stage.start(
        routes={"shop.Shop": {"backends": [each.address for each in shops], "effects": effects}}
    )
    stage.wait_for(*shops)
    calls = shops[0].stub(stage.channel())

    refusal(calls.Buy, calls.Note(do="INTERNAL"))

    assert sum(each.runs for each in shops) == 1
    assert "'Bye', which is no method" in stage.router.versions("shop.Shop")["1.0.0"].notes[0]


async def echoing(address, name, *options):
    async def chat(requests, _):
        async for _request in requests:
            yield name

    server = grpc.aio.server(options=options)
    handlers = {"Chat": grpc.stream_stream_rpc_method_handler(chat)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("a.B", handlers)])
    server.add_insecure_port(address)
    await server.start()
    return server


async def chat_with(channel):
    call = channel.stream_stream("/a.B/Chat")(timeout=20)
    await call.write(b"")
    return call, await call.read()


async def test_open_streams_hold_up_neither_new_calls_nor_a_restarted_backend(stage):
    address = f"127.0.0.1:{free_port()}"
    old = await echoing(address, b"old", ("grpc.max_concurrent_streams", 4))
    await asyncio.to_thread(stage.start, routes={"a.B": {"backends": address}})

    async with grpc.aio.insecure_channel(stage.router.address) as channel:
        held = [await chat_with(channel) for _ in range(12)]
        stopping = asyncio.create_task(old.stop(60))
        await asyncio.to_thread(eventually, lambda: stage.router.state_of(address) != "READY")
        new = await echoing(address, b"new")
        await asyncio.to_thread(eventually, lambda: stage.router.state_of(address) == "READY", 10)

        assert (await chat_with(channel))[1] == b"new"
        await held[0][0].write(b"")
        assert await held[0][0].read() == b"old"
    await asyncio.gather(stopping, new.stop(None))
