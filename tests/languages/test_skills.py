"""Each language's skill serves a Python agent, keeps the wire contract, and stops gracefully."""

import contextlib
import json
import signal

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from languages.examples import BUILD_TIMEOUT, ROOT
from skillway.v1.service_pb2 import ServiceRequest
from skillway.v1.service_pb2_grpc import ServiceStub
from skillway.wire import endpoints
from support.keys import OtherAuthority, mount
from support.stage import Stage, eventually, failure, free_port

pytestmark = pytest.mark.timeout(BUILD_TIMEOUT + 60)


@pytest.fixture(scope="module")
def mesh(example, tmp_path_factory):
    with contextlib.closing(Stage(tmp_path_factory.mktemp("stage"))) as stage:
        skill = example.serve(stage)
        stage.write("skillway.yaml", json.dumps({"discovery": {"addresses": skill.address}}))
        client = stage.dev(f"{ROOT}/tests/languages/services.py:operator")
        stage.wait_for(skill)
        client.stage, client.skill = stage, skill
        yield client


def is_serving(channel):
    answer = HealthStub(channel).Check(HealthCheckRequest(), timeout=10)
    return answer.status == HealthCheckResponse.SERVING


def validate(stage, skill):
    done = stage.run("validate", "--service", skill.address, "--timeout", "30", "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    return {each["check"]: each["outcome"] for each in json.loads(done.stdout)["findings"]}


def test_an_agent_gets_its_events_and_result(mesh, example):
    assert mesh.call("operator", {"word": "Az"}) == {
        "events": [["letter", "Alfa"], ["letter", "Zulu"]],
        "version": example.version,
        "spelling": "Alfa Zulu",
    }


def test_a_caller_that_does_not_stream_gets_its_result_and_its_reason(mesh):
    assert mesh.call("spell", {"word": "ok"}) == {"spelling": "Oscar Kilo"}

    error = failure(mesh.call, "spell", {"word": "é"})

    assert (error.reason, error.code) == ("UNKNOWN_LETTER", grpc.StatusCode.FAILED_PRECONDITION)


def test_an_agent_gets_its_reason(mesh):
    assert mesh.call("operator", {"word": "a!"}) == {
        "reason": "UNKNOWN_LETTER",
        "service": "spell",
        "message": "'!' has no name. Use only the letters a to z.",
    }


def test_it_serves_on_after_a_call_runs_out_of_time(mesh):
    late = mesh.call("operator", {"word": "a" * 400, "timeout": 0.3})

    assert (late["reason"], late["service"]) == ("DEADLINE_EXCEEDED", "spell")
    assert mesh.call("operator", {"word": "b"})["spelling"] == "Bravo"


def test_it_keeps_the_wire_contract(mesh):
    outcomes = validate(mesh.stage, mesh.skill)

    assert [check for check, outcome in outcomes.items() if outcome != "passed"] == ["mutual TLS"]
    assert "InvokeStream, valid input" in outcomes


def test_on_sigterm_it_reports_not_serving_and_finishes_its_calls(example, stage):
    skill = example.serve(stage)
    request = ServiceRequest(input_json=json.dumps({"word": "a" * 70}))  # Outlasts its notice.
    with endpoints.dial(skill.address, api=grpc) as channel:
        stream = ServiceStub(channel).InvokeStream(request, timeout=60)
        next(stream)
        assert is_serving(channel)

        skill.process.terminate()

        eventually(lambda: not is_serving(channel))
        *_, last = stream

    assert json.loads(last.response.output_json)["spelling"].split() == ["Alfa"] * 70
    assert skill.process.wait(20) in (0, 128 + signal.SIGTERM)  # The second is the JVM's way.


def test_the_go_skill_lets_in_only_the_router_and_shows_the_kubelet_its_health(go, stage):
    # This authority's service certificate is good for a client too, so only its name gives it away.
    authority, health_port = OtherAuthority("mesh"), free_port()
    for role in ("router", "service"):
        folder = mount(stage.folder / role, authority.issue(f"{role}.skillway"))
        stage.env[f"SKILLWAY_TLS__{role.upper()}"] = str(folder)
    skill = go.serve(stage, SKILLWAY_HEALTH_PORT=str(health_port))

    outcomes = validate(stage, skill)

    assert set(outcomes.values()) == {"passed"}
    assert {"caller with no certificate", "caller that is a service"} <= outcomes.keys()
    with endpoints.dial(f"127.0.0.1:{health_port}", api=grpc) as channel:
        assert is_serving(channel)


def test_the_go_skill_refuses_to_listen_beyond_loopback_without_tls(go, stage):
    skill = go.serve(stage, SKILLWAY_HOST="0.0.0.0")

    assert skill.process.wait(20) == 1
    assert "Set SKILLWAY_TLS__SERVICE" in skill.log
