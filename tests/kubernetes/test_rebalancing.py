"""Callers behind a connection-level balancer find new routers, and leave old ones, unharmed."""

import asyncio
import contextlib
import itertools

import grpc
import httpx
import pytest

from skillway import AsyncClient, MeshError, tasks
from skillway.v1 import router_pb2, router_pb2_grpc
from skillway.v1.link_pb2 import LinkMessage
from skillway.wire import addresses
from support.stage import Puppet, Router

pytestmark = pytest.mark.slow


class Balancer:
    """Deals out connections, as kube-proxy does for a Service."""

    def __init__(self, *routers, port="address"):
        self._port = port
        self.routers = list(routers)
        self.open = dict.fromkeys(routers, 0)
        self._turns = itertools.count()

    async def relay(self, *front):
        router = self.routers[next(self._turns) % len(self.routers)]
        self.open[router] = self.open.get(router, 0) + 1
        with contextlib.closing(front[1]), contextlib.suppress(ConnectionError):
            back = await asyncio.open_connection(*addresses.split(getattr(router, self._port)))
            with contextlib.closing(back[1]):
                await tasks.first_of(_copy(front[0], back[1]), _copy(back[0], front[1]))
        self.open[router] -= 1


async def _copy(reader, writer):
    while data := await reader.read(2**16):
        writer.write(data)


@contextlib.asynccontextmanager
async def stock(address):
    async with grpc.aio.insecure_channel(address) as channel:
        invoke = router_pb2_grpc.RouterStub(channel).Invoke
        yield lambda: invoke(router_pb2.InvokeRequest(target="leaf", input_json='{"sleep": 0.01}'))


@contextlib.asynccontextmanager
async def python(address):
    async with AsyncClient(address, token="", ca="") as client:
        yield lambda: client.call("leaf", {"sleep": 0.01})


@contextlib.asynccontextmanager
async def http(address):
    async with httpx.AsyncClient(
        base_url=f"http://{address}", trust_env=False, timeout=20
    ) as client:

        async def call():
            (await client.post("/v1/invoke/leaf", json={"sleep": 0.01})).raise_for_status()

        yield call


@pytest.mark.parametrize("connect", [stock, python, http])
async def test_a_new_router_gets_calls_and_an_old_one_stops_with_none_failed(stage, connect):
    leaf = Puppet(stage, "leaf", register=False, effects="SIDE_EFFECTS")
    stage.start(rebalance_interval="300ms", discovery={"addresses": [leaf.address]})
    stage.wait_for(leaf)
    old, new = stage.router, Router(stage, "router", "--config", "router.yaml")
    balancer = Balancer(old, port="http_address" if connect is http else "address")
    answered, is_done = 0, False

    async def keep_calling(call):
        nonlocal answered
        while not is_done:
            await call()
            answered += 1

    async def after(condition):
        assert await tasks.until(condition, 20)
        goal = answered + 200
        assert await tasks.until(lambda: answered > goal, 20)

    async with (
        await asyncio.start_server(balancer.relay, "127.0.0.1", 0) as server,
        connect(addresses.join(*server.sockets[0].getsockname())) as call,
        asyncio.TaskGroup() as callers,
    ):
        for _ in range(16):
            callers.create_task(keep_calling(call))
        await after(lambda: balancer.open[old])
        balancer.routers.append(new)
        await after(lambda: balancer.open.get(new))
        balancer.routers.remove(old)
        await after(lambda: not balancer.open[old])
        old.process.terminate()
        await after(lambda: old.process.poll() == 0)
        is_done = True

    assert leaf.runs == answered
    assert await tasks.until(lambda: not any(balancer.open.values()), 20)


async def test_a_client_is_handed_over_even_if_the_balancer_still_offers_the_old_router(stage):
    stage.start()
    old, new = stage.router, Router(stage, "router", "--config", "router.yaml")
    balancer = Balancer(old, old, old, new)

    async with (
        await asyncio.start_server(balancer.relay, "127.0.0.1", 0) as server,
        python(addresses.join(*server.sockets[0].getsockname())) as call,
    ):
        for turn in itertools.count():
            with pytest.raises(MeshError, match="There is no service"):  # A router's own answer.
                await call()
            if turn == 0:
                old.process.terminate()
            if balancer.open[new]:
                break

    assert await tasks.until(lambda: not any(balancer.open.values()), 20)


async def test_a_link_that_is_drained_as_it_opens_fails_no_call():
    """As when a token is about to expire, and the client's loop is busy."""
    drains = iter([True, True, False])

    async def link(messages, _):
        yield LinkMessage(hello={}, draining=next(drains))
        async for message in messages:
            yield LinkMessage(results=[{"id": each.id, "json": b"{}"} for each in message.calls])

    handler = grpc.stream_stream_rpc_method_handler(
        link, LinkMessage.FromString, LinkMessage.SerializeToString
    )
    server = grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler("skillway.v1.Router", {"Link": handler})]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()

    async with python(f"127.0.0.1:{port}") as call:
        assert await call() == {}
    await server.stop(None)
