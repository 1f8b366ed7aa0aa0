"""The official MCP client, at `/mcp` and through `skillway mcp`."""

import asyncio
import contextlib
import json
import socket
import ssl

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from support.keys import secure
from support.stage import SKILLWAY, Process, eventually, free_port

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
# Since 2026-07-28 each request stands alone. Before, a session began with a handshake.
in_both_eras = pytest.mark.parametrize("mode", ["auto", "legacy"])


@pytest.fixture(scope="module")
def mesh(shared_stage):
    stage = shared_stage
    stage.keys = secure(stage)
    routes = {"scarce": {"rate_limit": {"requests_per_minute": 0.01, "burst_capacity": 1}}}
    stage.start(**stage.keys.config, routes=routes, limits={"max_payload": 50_000})
    stage.leaf, *_ = stage.puppets("leaf", ("scarce", {"effects": "SIDE_EFFECTS"}))
    serve = [*SKILLWAY, "serve", "skillway_skills.word_count", "--router", stage.router.address]
    Process(stage, lambda _: serve)
    eventually(lambda: stage.router.versions("word_count"))
    stage.url = f"https://{stage.router.http_address}/mcp"
    stage.trust = ssl.create_default_context(cafile=stage.keys.ca)
    return stage


def web(mesh, scope="call:*"):
    headers = {"authorization": f"Bearer {mesh.keys.token(scope)}"}
    return httpx2.AsyncClient(headers=headers, verify=mesh.trust, timeout=30, trust_env=False)


@contextlib.asynccontextmanager
async def connected(mesh, scope="call:*", mode="auto"):
    async with (
        web(mesh, scope) as http,
        Client(streamable_http_client(mesh.url, http_client=http), mode=mode) as client,
    ):
        yield client


async def noted(puppet, what, tag):
    return await asyncio.to_thread(eventually, lambda: puppet.journal(what, tag))


async def check_cancelling(client, leaf, tag):
    call = asyncio.create_task(client.call_tool("leaf", {"do": "hang", "tag": tag}))
    await noted(leaf, "began", tag)
    call.cancel()

    assert await noted(leaf, "cancelled", tag)
    assert not (await client.call_tool("leaf")).is_error


async def check_progress(client):
    seen = []

    async def on_progress(progress, _total, message):
        seen.append((progress, json.loads(message)))

    await client.call_tool("leaf", {"events": 2}, progress_callback=on_progress)

    assert seen == [(n + 1, {"kind": "tick", "data": {"number": n, "value": None}}) for n in (0, 1)]


async def check_values_survive(client):
    value = [2**70 + 1, 1.0, None, {"empty": None}, "字"]

    result = await client.call_tool("leaf", {"value": value})

    assert repr(result.structured_content["value"]) == repr(value)
    assert json.loads(result.content[0].text) == result.structured_content


@in_both_eras
async def test_services_are_tools_with_schemas_and_effects(mesh, mode):
    async with connected(mesh, mode=mode) as client:
        leaf, scarce, counter = (await client.list_tools()).tools

    assert counter.name == "word_count"
    assert counter.description.startswith("Count")
    assert leaf.input_schema["properties"]["events"]["type"] == "integer"
    assert "facts" in leaf.output_schema["properties"]
    assert (leaf.annotations.read_only_hint, leaf.annotations.idempotent_hint) == (True, True)
    assert (scarce.annotations.read_only_hint, scarce.annotations.destructive_hint) == (False, True)


async def test_a_caller_sees_and_calls_only_what_its_token_allows(mesh):
    async with connected(mesh, "call:leaf") as client:
        listing, refused = await client.list_tools(), await client.call_tool("scarce")

    assert [tool.name for tool in listing.tools] == ["leaf"]
    assert listing.cache_scope == "private"
    assert refused.meta["skillway/error"]["reason"] == "FORBIDDEN"


@in_both_eras
async def test_values_events_and_cancels_get_through(mesh, mode):
    async with connected(mesh, mode=mode) as client:
        await check_values_survive(client)
        await check_progress(client)
        await check_cancelling(client, mesh.leaf, f"cancel-{mode}")

    assert '"level": "error"' not in mesh.router.log


async def test_meta_carries_options_in_and_run_facts_out(mesh):
    meta = {"skillway/timeout": 7, "skillway/idempotency_key": "once", "skillway/version": "1.0"}

    async with connected(mesh) as client:
        result = await client.call_tool("leaf", meta={**meta, "traceparent": TRACE})

    facts = result.structured_content["facts"]
    assert 0 < facts["remaining"] <= 7
    assert (facts["idempotency_key"], facts["user"]) == ("once", "alice")
    assert facts["trace_id"] == TRACE.split("-")[1]
    assert result.meta["skillway/run_id"] == facts["run_id"]
    assert (result.meta["skillway/served_by"], result.meta["skillway/version"]) == ("leaf", "1.0.0")


@pytest.mark.parametrize(
    ("name", "input", "meta", "reason", "words"),
    [
        ("leaf", {"events": "two"}, {}, "INVALID_INPUT", "field 'events' must be of type integer"),
        ("loaf", {}, {}, "UNKNOWN_SERVICE", "Did you mean 'leaf'?"),
        ("leaf", {"do": "NOT_FOUND"}, {}, "NOT_FOUND", "as asked"),
        ("leaf", {}, {"skillway/version": "2"}, "UNKNOWN_VERSION", "It has 1.0.0"),
        ("leaf", {"do": "hang"}, {"skillway/timeout": 0.05}, "DEADLINE_EXCEEDED", "Allow it"),
        ("leaf", {}, {"skillway/timeout": True}, "INVALID_INPUT", "not a duration"),
        ("leaf", {}, {"skillway/timeout": 10**400}, "INVALID_INPUT", "at most 30 days"),
        ("leaf", {}, {"skillway/sticky_key": 5}, "INVALID_INPUT", "must be a string"),
        ("leaf", {}, {"skillway/verison": "1"}, "INVALID_INPUT", "mean 'skillway/version'"),
    ],
)
async def test_a_failure_is_a_tool_error_that_says_what_to_do(
    mesh, name, input, meta, reason, words
):
    async with connected(mesh) as client:
        result = await client.call_tool(name, input, meta=meta)

    assert result.is_error
    assert result.meta["skillway/error"]["reason"] == reason
    assert words in result.content[0].text


async def test_an_error_has_the_problem_details_of_http_and_the_time_to_wait(mesh):
    async with connected(mesh) as client, web(mesh) as http:
        await client.call_tool("scarce")
        problem = (await client.call_tool("scarce")).meta["skillway/error"]
        by_http = (await http.post(mesh.url.replace("mcp", "v1/invoke/scarce"), json={})).json()

    assert problem.pop("retry_after") > 1000
    assert problem.keys() == by_http.keys()
    assert (problem["status"], problem["reason"]) == (by_http["status"], "RATE_LIMITED")


async def test_a_disconnect_cancels_the_run(mesh):
    params = {"name": "leaf", "arguments": {"do": "hang", "tag": "gone"}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}

    async with web(mesh) as http, http.stream("POST", mesh.url, json=message):
        await noted(mesh.leaf, "began", "gone")

    assert await noted(mesh.leaf, "cancelled", "gone")


async def test_one_older_client_cannot_cancel_anothers_call_of_the_same_number(mesh):
    async with web(mesh) as http:

        def post(session, **message):
            message["jsonrpc"] = "2.0"
            return http.post(mesh.url, json=message, headers={"mcp-session-id": session})

        params = {"name": "leaf", "arguments": {"sleep": 0.3, "tag": "kept"}}
        call = asyncio.create_task(post("one", id=1, method="tools/call", params=params))
        await noted(mesh.leaf, "began", "kept")
        await post("other", method="notifications/cancelled", params={"requestId": 1})

        assert "structuredContent" in (await call).text


@pytest.mark.parametrize(
    ("method", "body", "headers", "status", "words"),
    [
        ("POST", b"{}", {"authorization": "Bearer nonsense"}, 401, "UNAUTHENTICATED"),
        ("POST", b"{}", {"origin": "https://elsewhere.test"}, 403, "may not call"),
        ("POST", b"{}", {"content-type": "text/plain"}, 415, "application/json"),
        ("POST", b" " * 50_001, {}, 413, "limits.max_payload"),
        ("POST", b'{"jsonrpc":', {}, 400, "not valid JSON"),
        ("POST", b'"\xff"', {}, 400, "not valid JSON"),
        ("POST", b"[" * 5000, {}, 400, "not valid JSON"),
        ("POST", b"[1]", {}, 400, "single JSON-RPC message"),
        ("POST", b'{"id":[]}', {"mcp-protocol-version": "2026-07-28"}, 400, "single JSON-RPC"),
        ("GET", b"", {}, 405, "with POST"),
    ],
    ids=range(10),
)
async def test_a_bad_request_gets_a_clear_refusal(mesh, method, body, headers, status, words):
    headers = {"content-type": "application/json", **headers}

    async with web(mesh) as http:
        response = await http.request(method, mesh.url, content=body, headers=headers)

    assert response.status_code == status
    assert words in response.text


def test_a_stranger_is_refused_before_it_sends_a_body(mesh):
    host, port = mesh.router.http_address.split(":")
    plain = socket.create_connection((host, int(port)), timeout=30)

    with mesh.trust.wrap_socket(plain, server_hostname="localhost") as connection:
        connection.sendall(b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n")
        answer = connection.recv(4096)

    assert answer.startswith(b"HTTP/1.1 401")
    assert b"application/problem+json" in answer


def by_stdio(mesh, address, mode):
    command, *arguments = [*SKILLWAY, "mcp", "--router", address]
    env = {**mesh.env, "SKILLWAY_TOKEN": mesh.keys.token("call:leaf")}
    return Client(StdioServerParameters(command=command, args=arguments, env=env), mode=mode)


async def test_the_command_is_the_same_door_with_the_token_of_its_environment(mesh):
    async with by_stdio(mesh, mesh.router.address, "legacy") as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["leaf"]
        assert (await client.call_tool("scarce")).meta["skillway/error"]["status"] == 403
        await check_values_survive(client)
        await check_progress(client)
        await check_cancelling(client, mesh.leaf, "cancel-stdio")


async def test_the_command_says_when_no_router_answers(mesh):
    async with by_stdio(mesh, f"127.0.0.1:{free_port()}", "auto") as client:
        with pytest.raises(MCPError, match="ROUTER_UNREACHABLE: No router answers"):
            await client.list_tools()


async def test_only_mcp_needs_the_sdk_and_its_absence_is_explained(stage):
    stage.write("site/sitecustomize.py", "import sys; sys.modules['mcp'] = None")
    env = {"PYTHONPATH": str(stage.folder / "site")}
    stage.start(env=env)

    async with httpx2.AsyncClient(trust_env=False) as http:
        response = await http.post(f"http://{stage.router.http_address}/mcp", json={})
    done = stage.run("mcp", env=env)

    assert (response.status_code, done.returncode, done.stdout) == (501, 1, "")
    assert 'pip install ".[mcp]"' in response.json()["detail"]
    assert 'pip install ".[mcp]"' in done.stderr
