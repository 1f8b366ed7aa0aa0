"""Which version serves a call."""

from collections import Counter

import pytest

from support.stage import Load, Puppet, Router, eventually, failure

V2 = {"version": "2.0.0"}


def weights(stable, canary):
    return {"main": {"weights": {"1.0.0": stable, "2.0": canary}}}


@pytest.fixture
def client(stage):
    client = stage.start()
    client.v1, client.v2 = stage.puppets("main", ("main", V2))
    return client


def test_with_no_weights_the_lowest_gets_everything_that_is_not_pinned(stage, client):
    assert {client.invoke("main").version for _ in range(50)} == {"1.0.0"}
    assert client.invoke("main", version="2").version == "2.0.0"
    assert list(stage.router.versions("main")["2.0.0"].notes) == [
        "pinned calls only: 1.0.0 is stable, and the route has no weights"
    ]


def test_weights_split_the_traffic(stage, client):
    stage.reconfigure(routes=weights(90, 10))

    served = Counter(client.invoke("main").version for _ in range(2000))

    assert 120 < served["2.0.0"] < 280, "six standard deviations"
    assert stage.router.versions("main")["2.0.0"].share == pytest.approx(0.1)


def test_a_sticky_key_gets_one_version_on_every_router_and_stays_on_a_growing_canary(stage, client):
    addresses = {"addresses": [client.v1.address, client.v2.address]}
    stage.reconfigure(routes=weights(80, 20), discovery=addresses)
    replica = stage.connect(Router(stage, "router", "--config", "router.yaml"))

    def on_canary(caller):
        keys = (f"user {number}" for number in range(200))
        return {key for key in keys if caller.invoke("main", sticky_key=key).version == "2.0.0"}

    early = on_canary(client)
    assert early == on_canary(client) == on_canary(replica)
    assert 20 < len(early) < 60

    stage.reconfigure(routes=weights(50, 50))
    assert early < on_canary(client)


def test_a_run_keeps_one_version_and_moves_once_to_stable(stage, client):
    stage.reconfigure(routes=weights(50, 50))
    stage.puppet("boss", uses=["main"])

    def versions_in_a_run():
        output = client.call("boss", {"calls": [{"name": "main"}] * 8})
        return frozenset(result["version"] for result in output["results"])

    assert {versions_in_a_run() for _ in range(40)} == {frozenset(["1.0.0"]), frozenset(["2.0.0"])}

    stage.reconfigure(routes=weights(0, 1))
    client.v2.behave("raise")
    before = client.v2.runs
    assert versions_in_a_run() == {"1.0.0"}
    assert client.v2.runs == before + 1


def test_a_compatible_version_stands_in_so_a_plain_rolling_update_loses_nothing(stage, client):
    with Load(client, "main", {"sleep": 0.01}) as load:
        load.advance()
        client.v1.process.terminate()
        client.v1.process.wait()
        load.advance()

    assert not load.errors
    assert client.invoke("main").version == "2.0.0"
    assert "standing in for 1.0.0" in stage.router.versions("main")["2.0.0"].notes[0]

    client.v1.start()
    eventually(lambda: client.invoke("main").version == "1.0.0")


def test_an_incompatible_version_does_not_stand_in_until_stable_is_forgotten(stage):
    client = stage.start()
    v1, v2 = stage.puppets("main", ("main", {**V2, "effects": "SIDE_EFFECTS"}))
    v1.kill()
    stage.wait_for(v1, state="unreachable")

    error = failure(client.call, "main")

    assert error.reason == "UNAVAILABLE"
    assert "2.0.0 cannot stand in: the effects are less safe" in error.message
    assert v2.runs == 0

    stage.reconfigure(discovery={"forget_after": "100ms"})
    eventually(lambda: list(stage.router.versions("main")) == ["2.0.0"])
    assert client.invoke("main").version == "2.0.0"


def test_an_instance_whose_contract_differs_from_its_versions_is_refused(stage):
    client = stage.start()
    first = stage.puppet("main")
    impostor = Puppet(stage, "main", effects="SIDE_EFFECTS")

    stage.wait_for(impostor, state="differs from that of the running main 1.0.0 in effects")

    assert {client.invoke("main").instance for _ in range(20)} == {first.address}
    eventually(lambda: "the router refuses this instance" in impostor.log)


def test_a_wrong_file_keeps_the_old_routes(stage, client):
    stage.reconfigure(routes=weights(0, 1))

    stage.write("router.yaml", "routes:\n  main:\n    weights: {1.0.0: 1}\n    timout: 5s\n")
    eventually(lambda: "router.yaml:4: routes.main.timout" in stage.router.log)
    assert client.invoke("main").version == "2.0.0"

    (stage.folder / "router.yaml").unlink()
    eventually(lambda: "router.yaml cannot be read" in stage.router.log)
    assert client.invoke("main").version == "2.0.0"
