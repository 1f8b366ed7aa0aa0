"""One table of behaviours, through every door.

A door is a function that makes a call and returns who answered it, or the reason for its failure.
"""

import asyncio
import contextlib
import json
import ssl
from typing import NamedTuple

import grpc
import httpx
import httpx2
import mcp
import pytest
from anyio.from_thread import start_blocking_portal
from mcp.client.streamable_http import streamable_http_client

from skillway import Contract, MeshError
from skillway.typed.interface import Derived
from skillway.v1 import router_pb2, router_pb2_grpc
from skillway.wire import failures
from support.hosted import hosted
from support.keys import secure
from support.shop import Shop
from support.stage import SKILLWAY


class Call(NamedTuple):
    name: str = "leaf"
    input: dict = {}  # noqa: RUF012
    timeout: float | None = None
    version: str = ""
    scope: str = "call:*"


def reason_of(error):
    info = failures.error_info(error)
    return info.reason if info else error.code().name


def metadata_for(call, token):
    pairs = {"authorization": token and f"Bearer {token}", "skillway-version": call.version}
    return [each for each in pairs.items() if each[1]]


def link(mesh, call, token):
    try:
        client = mesh.connect(mesh.router, token=token)
        reply = client.invoke(call.name, call.input, timeout=call.timeout, version=call.version)
    except MeshError as error:
        return error.reason
    return f"{reply.served_by} {reply.version}"


def invoke(mesh, call, token, *, streaming=False):
    stub = router_pb2_grpc.RouterStub(mesh.channel())
    request = router_pb2.InvokeRequest(
        target=call.name, input_json=json.dumps(call.input), version=call.version
    )
    options = {"timeout": call.timeout, "metadata": metadata_for(call, token)}
    try:
        reply = (
            next(stub.InvokeStream(request, **options)).response
            if streaming
            else stub.Invoke(request, **options)
        )
    except grpc.RpcError as error:
        return reason_of(error)
    return f"{reply.served_by} {reply.version}"


def invoke_stream(mesh, call, token):
    return invoke(mesh, call, token, streaming=True)


def typed(mesh, call, token):
    interface = Derived(
        Contract.from_proto(mesh.router.admin.describe(call.name).versions[0].contract)
    )
    method = mesh.channel().unary_unary(f"/{interface.method.containing_service.full_name}/Call")
    request = (
        b"\xff"
        if "bad" in call.input
        else interface.request_class(**call.input).SerializeToString()
    )
    try:
        _, done = method.with_call(request, call.timeout, metadata_for(call, token))
    except grpc.RpcError as error:
        return reason_of(error)
    return "{skillway-served-by} {skillway-version}".format_map(dict(done.trailing_metadata()))


def pass_through(mesh, call, token):
    calls = mesh.shops[call.name].stub(mesh.channel())
    # The router reads none of it, so what makes an input bad is its size.
    request = calls.Note(data=bytes(2**17)) if "bad" in call.input else calls.Note(**call.input)
    try:
        return calls.Look(request, call.timeout, metadata_for(call, token)).tag
    except grpc.RpcError as error:
        return reason_of(error).replace("LIMIT_EXCEEDED", "INVALID_INPUT")


def http(mesh, call, token, *, url=None, accept="application/json"):
    headers = {"accept": accept} | ({"authorization": f"Bearer {token}"} if token else {})
    options = {"timeout": call.timeout, "version": call.version}
    response = httpx.post(
        f"{url or mesh.url}/v1/invoke/{call.name}",
        json=call.input,
        params={key: value for key, value in options.items() if value},
        headers=headers,
        verify=mesh.trust,
        trust_env=False,
    )
    body = json.loads(response.text.rpartition("data: ")[2])
    if body.get("reason") == "RATE_LIMITED":
        assert (response.status_code, int(response.headers["retry-after"]) > 60) == (429, True)
    return body.get("reason") or "{served_by} {version}".format_map(body)


def sse(mesh, call, token):
    return http(mesh, call, token, accept="text/event-stream")


def mounted(mesh, call, token):
    return http(mesh, call, token, url=mesh.mounted_url)


async def call_tool(client, call):
    options = {"skillway/timeout": call.timeout, "skillway/version": call.version}
    result = await client.call_tool(call.name, call.input, meta=options)
    if result.is_error:
        return result.meta["skillway/error"]["reason"]
    return "{skillway/served_by} {skillway/version}".format_map(result.meta)


def mcp_http(mesh, call, token):
    if not token:  # It is refused before MCP begins.
        return httpx.post(f"{mesh.url}/mcp", json={}, verify=mesh.trust, trust_env=False).json()[
            "reason"
        ]

    async def session():
        headers = {"authorization": f"Bearer {token}"}
        async with (
            httpx2.AsyncClient(headers=headers, verify=mesh.trust, trust_env=False) as web,
            mcp.Client(streamable_http_client(f"{mesh.url}/mcp", http_client=web)) as client,
        ):
            return await call_tool(client, call)

    return asyncio.run(session())


@contextlib.contextmanager
def stdio_door(mesh, token):
    arguments = [*SKILLWAY[1:], "mcp", "--router", mesh.router.address]
    env = mesh.env | {"SKILLWAY_TOKEN": token}
    server = mcp.StdioServerParameters(command=SKILLWAY[0], args=arguments, env=env)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(mcp.Client(server)) as client,
    ):
        yield lambda call: portal.call(call_tool, client, call)


def mcp_stdio(mesh, call, token):
    if token not in mesh.stdio_doors:
        mesh.stdio_doors[token] = mesh.exits.enter_context(stdio_door(mesh, token))
    return mesh.stdio_doors[token](call)


DOORS = [link, invoke, invoke_stream, typed, pass_through, http, sse, mounted, mcp_http, mcp_stdio]
BEHAVIOURS = {
    "a call": (Call(), "leaf 1.0.0"),
    "bad input": (Call(input={"bad": 1}), "INVALID_INPUT"),
    "no token": (Call(scope=""), "UNAUTHENTICATED"),
    "a wrong scope": (Call(scope="call:other"), "FORBIDDEN"),
    "a deadline": (Call(input={"do": "hang"}, timeout=0.2), "DEADLINE_EXCEEDED"),
    "an expected failure": (Call(input={"do": "NOT_FOUND"}), "NOT_FOUND"),
    "a fallback": (Call("broken"), "leaf 1.0.0"),
    "a pinned version": (Call(version="2.0"), "leaf 2.0.0"),
    "a pin with no fallback": (Call("broken", version="1.0.0"), "UNAVAILABLE"),
    "an unknown version": (Call(version="9.0.0"), "UNKNOWN_VERSION"),
}


@pytest.fixture(scope="module")
def mesh(shared_stage):
    mesh = shared_stage
    mesh.keys = secure(mesh)
    limit = {"requests_per_minute": 0.01, "burst_capacity": 1, "policy": "per_user"}
    routes = {"broken": {"fallback": "leaf"}, "brief": {"timeout": "100ms", "rate_limit": limit}}
    routes["leaf"] = {"breaker": {"failures": 1000}}
    mesh.shops = {
        "leaf": Shop(mesh, "leaf 1.0.0"),
        "broken": Shop(mesh, name="shop.Stall"),
        "brief": Shop(mesh, "brief 1.0.0", name="shop.Kiosk"),
    }
    for name, shop in mesh.shops.items():
        backend = {"backends": {"1.0.0": shop.address}, "backend_tls": "none"}
        routes[shop.service.full_name] = routes[name] | backend
    routes["shop.Stall"]["fallback"] = "shop.Shop"
    routes["shop.Shop"]["backends"]["2.0.0"] = (newer := Shop(mesh, "leaf 2.0.0")).address
    mesh.start(**mesh.keys.config, routes=routes, limits={"max_payload": "64KiB"})
    broken, *_ = mesh.puppets("broken", "leaf", ("leaf", {"version": "2.0.0"}), "brief")
    mesh.wait_for(newer, *mesh.shops.values())
    for each in (broken, mesh.shops["broken"]):
        each.behave("UNAVAILABLE")
    mesh.url = f"https://{mesh.router.http_address}"
    mesh.trust = ssl.create_default_context(cafile=mesh.keys.ca)
    mesh.tokens, mesh.stdio_doors = {}, {}
    with (
        hosted(mesh.router.address, ca=mesh.keys.ca) as mesh.mounted_url,
        contextlib.ExitStack() as mesh.exits,
    ):
        yield mesh


def through(door, mesh, call):
    token = call.scope and mesh.keys.token(call.scope, user=door.__name__)
    return door(mesh, call, mesh.tokens.setdefault((door, call.scope), token))


@pytest.mark.parametrize("behaviour", BEHAVIOURS)
@pytest.mark.parametrize("door", DOORS)
def test_each_door_behaves_alike(mesh, door, behaviour):
    call, expected = BEHAVIOURS[behaviour]

    assert through(door, mesh, call) == expected


@pytest.mark.parametrize("door", DOORS)
def test_each_door_keeps_to_a_routes_timeout_and_rate_limit(mesh, door):
    outcomes = [through(door, mesh, Call("brief", {"do": "hang"})) for _ in range(2)]

    assert outcomes == ["DEADLINE_EXCEEDED", "RATE_LIMITED"]
