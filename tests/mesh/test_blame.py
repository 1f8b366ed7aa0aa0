"""Whose failure it is. Only the backend's own can rest an instance."""

import pytest

from support.stage import failure, nested

NO_PROBES = {"breaker": {"cooldown": "1h"}}


@pytest.fixture(scope="module")
def mesh(shared_stage):
    client = shared_stage.start(
        routes={"leaf": NO_PROBES, "boss": NO_PROBES, "brief": {**NO_PROBES, "timeout": "200ms"}}
    )
    client.leaf, client.boss, client.brief = shared_stage.puppets(
        "leaf", ("boss", {"uses": ["leaf", "brief"]}), "brief"
    )
    client.state = lambda puppet: shared_stage.router.state_of(puppet.address)
    return client


@pytest.fixture(autouse=True)
def all_healthy(mesh):
    for name in ("leaf", "boss", "brief"):
        mesh.call(name)


def fail_thrice(mesh, name, input, **options):
    return [failure(mesh.call, name, input, **options) for _ in range(3)][-1]


@pytest.mark.parametrize(
    ("input", "reason"),
    [
        ({"sleep": "x"}, "INVALID_INPUT"),
        ({"do": "NOT_FOUND"}, "NOT_FOUND"),
        ({"do": "INTERNAL"}, "INTERNAL"),
        ({"do": "SERVICE_FAILED"}, "SERVICE_FAILED"),
        ({"do": "RESOURCE_EXHAUSTED"}, "RESOURCE_EXHAUSTED"),
    ],
)
def test_the_callers_failures_and_overload_count_for_nothing(mesh, input, reason):
    assert fail_thrice(mesh, "leaf", input).reason == reason
    assert mesh.state(mesh.leaf) == "READY"


@pytest.mark.parametrize(
    ("do", "reason", "text"),
    [
        ("raise", "SERVICE_FAILED", "'leaf' raised RuntimeError: boom"),
        ("bad_output", "INVALID_OUTPUT", "field 'results'"),
        ("UNAVAILABLE", "UNAVAILABLE", "as asked"),
    ],
)
def test_three_of_the_backends_failures_in_a_row_rest_it(mesh, do, reason, text):
    for _ in range(2):
        failure(mesh.call, "leaf", {"do": do})
    mesh.call("leaf")
    for _ in range(2):
        failure(mesh.call, "leaf", {"do": do})
    assert mesh.state(mesh.leaf) == "READY"

    error = failure(mesh.call, "leaf", {"do": do})

    assert (error.reason, error.service) == (reason, "leaf")
    assert text in error.message
    assert mesh.state(mesh.leaf) == "RESTING"


def test_one_callers_poison_input_cannot_close_a_service_to_others(mesh):
    fail_thrice(mesh, "leaf", {"do": "raise"})
    assert mesh.state(mesh.leaf) == "RESTING"

    assert mesh.call("leaf", {"value": 1})["value"] == 1


def test_using_the_routes_whole_timeout_is_a_hang(mesh):
    assert fail_thrice(mesh, "brief", {"do": "hang"}).reason == "DEADLINE_EXCEEDED"
    assert mesh.state(mesh.brief) == "RESTING"


def test_a_short_deadline_is_a_hang_only_past_twice_the_recent_p99(stage):
    client = stage.start()
    slow, quick = stage.puppets("slow", "quick")
    for number in range(300):
        client.call("quick")
        if number < 25:
            client.call("slow", {"sleep": 0.4 if number == 0 else 0})

    for name in ("slow", "quick"):
        fail_thrice(client, name, {"do": "hang"}, timeout=0.6)

    assert stage.router.state_of(slow.address) == "READY"
    assert stage.router.state_of(quick.address) == "RESTING"


def test_when_a_child_fails_the_child_is_blamed(mesh):
    error = fail_thrice(mesh, "boss", nested("leaf", {"do": "raise"}))

    assert (error.reason, error.service) == ("SERVICE_FAILED", "leaf")
    assert (mesh.state(mesh.boss), mesh.state(mesh.leaf)) == ("READY", "RESTING")


def test_when_a_child_hangs_the_child_is_blamed(mesh):
    for _ in range(300):
        mesh.call("boss", nested("leaf"))

    error = fail_thrice(mesh, "boss", nested("leaf", {"do": "hang"}), timeout=0.6)

    assert error.service == "leaf"
    assert (mesh.state(mesh.boss), mesh.state(mesh.leaf)) == ("READY", "RESTING")


def test_an_expected_failure_shows_that_the_instance_is_well(mesh):
    for _ in range(3):
        failure(mesh.call, "leaf", {"do": "raise"})
        failure(mesh.call, "leaf", {"do": "NOT_FOUND"})

    assert mesh.state(mesh.leaf) == "READY"
