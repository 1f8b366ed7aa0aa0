"""A skill that implements only `Describe`, `Invoke` and health."""

import pytest

from support.stage import eventually, failure


@pytest.fixture(scope="module")
def mesh(shared_stage):
    skill = shared_stage.foreign()
    client = shared_stage.start(discovery={"addresses": skill.address})
    shared_stage.wait_for(skill)
    client.state = lambda: shared_stage.router.state_of(skill.address)
    return client


def test_it_gets_the_input_the_deadline_and_the_trace(mesh):
    reply = mesh.invoke("foreign", {"n": 2**70}, timeout=5)

    assert reply.version == "1.3.0"
    assert reply.output["input"] == f'{{"n":{2**70}}}'
    assert 3 < reply.output["remaining"] < 5.1
    assert reply.output["run_id"] == reply.run_id
    assert reply.run_id in reply.output["traceparent"]


def test_a_large_payload_and_a_streaming_caller_work_too(mesh):
    with mesh.stream("foreign", {"pad": "x" * 15 * 2**20}) as stream:
        assert list(stream) == []

    assert len(stream.reply.output["input"]) > 15 * 2**20


@pytest.mark.parametrize(
    ("input", "reason", "state"),
    [
        ({"status": "NOT_FOUND"}, "NOT_FOUND", "READY"),
        ({"status": "RESOURCE_EXHAUSTED"}, "RESOURCE_EXHAUSTED", "READY"),
        ({"status": "INTERNAL"}, "SERVICE_FAILED", "RESTING"),
        ({"status": "UNAVAILABLE"}, "OUTCOME_UNKNOWN", "RESTING"),
        ({"output": '{"n": "one"}'}, "INVALID_OUTPUT", "RESTING"),
        ({"output": "not json"}, "INVALID_OUTPUT", "RESTING"),
    ],
)
def test_its_statuses_and_outputs_are_judged_by_the_same_rules(mesh, input, reason, state):
    mesh.call("foreign")

    assert {failure(mesh.call, "foreign", input).reason for _ in range(3)} == {reason}
    assert mesh.state() == state


def test_a_crash_leaves_the_outcome_unknown_and_a_restart_is_noticed(stage):
    skill = stage.foreign()
    client = stage.start(discovery={"addresses": skill.address})
    stage.wait_for(skill)

    assert failure(client.call, "foreign", {"crash": True}).reason == "OUTCOME_UNKNOWN"
    eventually(lambda: failure(client.call, "foreign").reason == "UNAVAILABLE")

    skill.start()
    stage.wait_for(skill)
    assert client.invoke("foreign").served_by == "foreign"


@pytest.mark.parametrize(
    ("contract", "refusal"),
    [
        ({"name": "bad name"}, "is not a service name"),
        ({"version": "latest"}, "is not a version"),
        ({"input_schema_json": '{"type": "thing"}'}, "its schema is invalid"),
        ({"uses": ["other"]}, "takes Service.Link"),
    ],
)
def test_a_bad_contract_is_refused_with_the_reason(stage, contract, refusal):
    skill = stage.foreign(**contract)
    stage.start(discovery={"addresses": skill.address})

    stage.wait_for(skill, state=refusal)

    assert not stage.router.listing().services
