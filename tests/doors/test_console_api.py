"""The operators' methods over HTTP, and the console's files."""

import httpx
import pytest
from httpx_sse import connect_sse

from support.keys import Keys


@pytest.fixture(scope="module")
def mesh(shared_stage):
    shared_stage.keys = Keys(shared_stage.folder / "keys")
    shared_stage.start(auth=shared_stage.keys.config["auth"])
    return shared_stage


@pytest.fixture(scope="module")
def http(mesh):
    url = f"http://{mesh.router.http_address}"
    with httpx.Client(base_url=url, trust_env=False, timeout=30) as client:
        yield client


def post(mesh, http, method, body="{}", scope="admin", **more):
    token = {"authorization": f"Bearer {mesh.keys.token(scope)}"} if scope else {}
    headers = {"content-type": "application/json", **token, **more}
    return http.post(f"/v1/api/{method}", content=body, headers=headers)


def test_an_answer_has_the_protos_names_and_its_defaults(mesh, http):
    assert post(mesh, http, "Runs/ListRuns").json() == {"runs": [], "lost_records": "0"}


@pytest.mark.parametrize(
    ("method", "scope", "status"),
    [
        ("Directory/ListServices", None, 401),
        ("Directory/ListServices", "call:leaf", 200),
        ("Admin/GetRollouts", "call:*", 403),
        ("Admin/GetRollouts", "runs:read", 200),
        ("Admin/WatchEvents", None, 401),
        ("Admin/WatchEvents", "call:*", 403),
        ("Admin/AbortRollout", "runs:read", 403),
        ("Figures/GetFigures", "call:*", 403),
        ("Figures/GetFigures", "runs:read", 200),
        ("Registry/Register", "register:*", 404),
        ("Router/Invoke", "call:*", 404),
        ("Router/Link", "call:*", 404),
        ("Admin/_change", "admin", 404),
    ],
)
def test_a_method_takes_the_scope_that_it_takes_by_grpc(mesh, http, method, scope, status):
    assert post(mesh, http, method, scope=scope).status_code == status


@pytest.mark.parametrize(
    ("body", "more", "status", "words"),
    [
        ('{"run_id": "abcdef"}', {}, 404, "There is no run abcdef"),
        ('{"run": "abcdef"}', {}, 400, 'no field named "run"'),
        ('{"max_chars": -1}', {}, 400, "not a skillway.v1.GetRunRequest"),
        ('{"run_id": "\\ud800"}', {}, 400, "not a skillway.v1.GetRunRequest"),
        ('{"\\ud800": 1}', {}, 400, "not a skillway.v1.GetRunRequest"),
        ("7", {}, 400, "not a skillway.v1.GetRunRequest"),
        (b"\xff", {}, 400, "not a skillway.v1.GetRunRequest"),
        pytest.param("[" * 100_000, {}, 400, "not a skillway.v1.GetRunRequest", id="deep"),
        pytest.param(" " * (2**20 + 1), {}, 413, "1 MiB", id="large"),
        ("{}", {"content-type": "text/plain"}, 415, "application/json"),
        ("{}", {"origin": "https://example.com"}, 403, "may not call this mesh"),
    ],
)
def test_a_bad_request_is_refused_in_words(mesh, http, body, more, status, words):
    response = post(mesh, http, "Runs/GetRun", body, **more)

    assert response.status_code == status
    assert words in response.json()["detail"]


def test_a_link_cannot_call_a_method(http):
    assert http.get("/v1/api/Admin/AbortRollout").status_code == 405


@pytest.mark.parametrize("path", ["/", "/console/index.html", "/console/main.js"])
def test_the_files_need_no_token_and_carry_the_policy(http, path):
    response = http.get(path).raise_for_status()

    assert "default-src 'none'" in response.headers["content-security-policy"]
    assert "unsafe" not in response.headers["content-security-policy"]


def test_only_the_static_folder_is_served(http):
    assert http.get("/console/%2e%2e/api.py").status_code == 404


def test_an_open_stream_does_not_hold_up_a_shutdown(stage):
    stage.start(drain_timeout="10m")
    url = f"http://{stage.router.http_address}/v1/api/Admin/WatchEvents"
    with (
        httpx.Client(trust_env=False, timeout=30) as http,
        connect_sse(http, "POST", url, json={}) as source,
    ):
        events = source.iter_sse()
        assert next(events).json()["kind"] == "EVENT_KIND_WATCHING"

        stage.router.process.terminate()

        assert [each.event for each in events] == ["end"]
    assert stage.router.process.wait(30) == 0
