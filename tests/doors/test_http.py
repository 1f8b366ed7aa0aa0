"""The HTTP door, on the router's port and mounted in someone's own app."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from httpx_sse import connect_sse

from support.hosted import hosted
from support.keys import secure
from support.stage import eventually


@pytest.fixture(scope="module")
def mesh(shared_stage):
    shared_stage.start(limits={"max_payload": "64KiB"})
    shared_stage.leaf = shared_stage.puppet("leaf")
    with hosted(shared_stage.router.address, ca="", max_payload=2**16) as mounted:
        shared_stage.urls = {
            "router": f"http://{shared_stage.router.http_address}",
            "mounted": mounted,
        }
        yield shared_stage


@pytest.fixture(params=["router", "mounted"])
def http(mesh, request):
    with httpx.Client(
        base_url=mesh.urls[request.param], trust_env=False, timeout=20, verify=False
    ) as client:
        yield client
    assert "Traceback" not in mesh.router.log


def post(http, body, path="leaf", **headers):
    headers = {"content-type": "application/json"} | headers
    return http.post(f"/v1/invoke/{path}", content=body, headers=headers)


def test_a_call_returns_its_output_with_run_version_and_time(http):
    trace = "00-" + "ab" * 16 + "-" + "cd" * 8 + "-01"
    body = f'\ufeff{{"value": [{2**70}, 1.0, "é"]}}'.encode()

    response = post(http, body, "leaf?timeout=5s", traceparent=trace, **{"idempotency-key": "k"})

    reply = response.json()
    facts = reply["output"]["facts"]
    assert f'[{2**70},1.0,"é"]' in response.text
    assert (reply["served_by"], reply["version"], reply["run_id"]) == (
        "leaf",
        "1.0.0",
        facts["run_id"],
    )
    assert (facts["trace_id"], facts["idempotency_key"]) == ("ab" * 16, "k")
    assert 0 < reply["elapsed_seconds"] < 5
    assert facts["remaining"] < 5.1


def test_events_stream_and_end_in_the_result_or_the_error(http):
    def stream(**input):
        with connect_sse(http, "POST", "/v1/invoke/leaf", json=input) as source:
            return [(each.event, each.json()) for each in source.iter_sse()]

    text = "a\n\nevent: result"
    *events, (name, reply) = stream(events=2, value=text)
    assert events == [
        ("event", {"kind": "tick", "data": {"number": n, "value": text}}) for n in (0, 1)
    ]
    assert (name, reply["served_by"]) == ("result", "leaf")
    _, (name, problem) = stream(events=1, do="NOT_FOUND")
    assert (name, problem["status"], problem["reason"]) == ("error", 404, "NOT_FOUND")
    assert post(http, '{"do": "NOT_FOUND"}', accept="text/event-stream").status_code == 404


@pytest.mark.parametrize("accept", ["application/json", "text/event-stream"])
def test_hanging_up_cancels_the_run(mesh, http, accept):
    url, tag = http.base_url, f"{http.base_url.port} {accept}"
    body = json.dumps({"do": "hang", "events": 1, "tag": tag})
    head = f"POST {url.path}v1/invoke/leaf HTTP/1.1\r\nHost: localhost\r\nAccept: {accept}\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"

    with socket.create_connection((url.host, url.port)) as connection:
        connection.sendall((head + body).encode())
        eventually(lambda: mesh.leaf.journal(tag=tag))

    eventually(lambda: mesh.leaf.journal("cancelled", tag), 10)


@pytest.mark.parametrize(
    ("body", "path", "headers", "status", "why"),
    [
        ("{", "leaf", {}, 400, "not valid JSON"),
        (b'{"tag": "\xe9"}', "leaf", {}, 400, "not valid JSON"),
        ("{}", "leaf?timeout=1e999", {}, 400, "at most 30 days"),
        ("[]", "leaf", {}, 400, "must be a JSON object"),
        ("[" * 5000, "leaf", {}, 400, "max_json_nesting"),
        (" " * 70_000, "leaf", {}, 413, "max_payload"),
        ([b" " * 40_000] * 2, "leaf", {}, 413, "max_payload"),
        ("{}", "leaf", {"content-type": "text/plain"}, 415, "application/json"),
        ("{}", "leaf", {"content-encoding": "gzip"}, 415, "Content-Encoding"),
        ("{}", "lef", {}, 404, "Did you mean 'leaf'"),
        ("{}", "%ff%00/x", {}, 404, "There is no service"),
        ("{}", "leaf?timout=1", {}, 400, "Did you mean 'timeout'"),
        ("{}", "leaf?timeout=soon", {}, 400, "not a duration"),
        ("{}", "leaf?version=1&version=2", {}, 400, "twice"),
        ("{}", "leaf", {"host": "rebound.test"}, 403, "not a loopback name"),
        ("{}", "leaf", {"origin": "https://another.test"}, 403, "may not call"),
        ("{}", "leaf", {"origin": "null"}, 403, "may not call"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_bad_input_is_a_problem_that_names_the_cause(mesh, http, body, path, headers, status, why):
    runs = mesh.leaf.runs

    response = post(http, body, path, **headers)

    problem = response.json()
    assert response.headers["content-type"] == "application/problem+json"
    assert response.status_code == problem["status"] == status
    assert (problem["started"], mesh.leaf.runs) == (False, runs)
    assert why in problem["detail"]


def test_a_wrong_method_or_path_is_a_problem_too(http):
    assert http.get("/v1/invoke/leaf").headers["allow"] == "POST"
    assert "/docs lists them" in http.get("/nothing").json()["detail"]


def test_a_mounted_door_lends_no_token_by_accident_and_outlives_its_router(stage, monkeypatch):
    keys = secure(stage)
    monkeypatch.setenv("SKILLWAY_TOKEN", keys.token("call:*"))
    stage.start(**keys.config)

    def reason(url):
        return httpx.post(f"{url}/v1/invoke/leaf", json={}, trust_env=False).json()["reason"]

    with hosted(stage.router.address, ca=keys.ca) as plain:
        assert reason(plain) == "UNAUTHENTICATED"
    with hosted(stage.router.address, ca=keys.ca, token=keys.token("call:*")) as lending:
        assert reason(lending) == "UNKNOWN_SERVICE"
        stage.router.kill()
        eventually(lambda: reason(lending) == "ROUTER_UNREACHABLE")
        stage.router.start()
        eventually(lambda: reason(lending) == "UNKNOWN_SERVICE", 10)


def test_a_mounted_door_keeps_many_callers_apart(stage):
    keys = secure(stage)
    stage.start(**keys.config, rebalance_interval="200ms")
    stage.puppet("leaf")

    def served_as(number):
        token = (
            keys.token("call:leaf", user=f"user{number % 100}") if number % 3 else f"bad{number}"
        )
        reply = http.post(
            "/v1/invoke/leaf", json={}, headers={"authorization": f"Bearer {token}"}
        ).json()
        return reply.get("reason") or reply["output"]["facts"]["user"]

    with (
        hosted(stage.router.address, ca=keys.ca) as url,
        httpx.Client(base_url=url, trust_env=False, timeout=20) as http,
        ThreadPoolExecutor(8) as threads,
    ):
        users = list(threads.map(served_as, range(400)))

    assert users == [f"user{n % 100}" if n % 3 else "UNAUTHENTICATED" for n in range(400)]


def test_a_number_that_overflows_is_the_callers_fault(http):
    assert post(http, '{"value": 1e999}').json()["reason"] == "INVALID_INPUT"


def test_a_drain_lets_a_slow_reader_and_a_running_call_finish(stage):
    stage.start()
    leaf = stage.puppet("leaf")
    url, large = f"http://{stage.router.http_address}/v1/invoke/leaf", "x" * 15_000_000

    with httpx.Client(trust_env=False, timeout=20) as http, ThreadPoolExecutor() as threads:
        running = threads.submit(http.post, url, json={"sleep": 1, "tag": "long"})
        eventually(lambda: leaf.journal(tag="long"))
        with http.stream("POST", url, json={"value": large}) as response:
            stage.router.process.terminate()
            time.sleep(3)

            assert json.loads(response.read())["output"]["value"] == large
        assert running.result().status_code == 200
        assert stage.router.process.wait(20) == 0
    assert "Traceback" not in stage.router.log
