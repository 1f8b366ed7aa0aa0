"""Calls go on through whatever happens to pods and to the watch on them."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from lightkube.resources.discovery_v1 import EndpointSlice

from skillway import tasks
from skillway_router.discovery.kubernetes import EndpointSlices, read_slices
from support.slices import GONE, LEAVING, READY, STARTING, StandInApi, endpoint_slice
from support.stage import Load, Puppet, eventually

ONE, TWO = "127.0.0.1:1", "127.0.0.1:2"


@pytest.fixture
def api(tmp_path):
    with StandInApi().serving(tmp_path) as api:
        yield api


@pytest.fixture
async def seen(api, monkeypatch, request):
    monkeypatch.setenv("KUBECONFIG", api.kubeconfig)
    api.set(ONE, READY)
    seen = []

    async def follow():
        async for sightings in EndpointSlices(getattr(request, "param", 600)).watch():
            seen.append(set(sightings))

    async with tasks.background(follow()):
        assert await tasks.until(lambda: seen, 20)
        yield seen


def start(stage, api, **config):
    return stage.start({"KUBECONFIG": api.kubeconfig}, discovery={"kubernetes": True, **config})


def pod(stage, api, **options):
    puppet = Puppet(stage, "leaf", register=False, **options)
    api.set(puppet.address, STARTING)
    eventually(lambda: "is serving" in puppet.log)
    return puppet


async def test_a_watch_that_expires_inside_a_200_lists_again(api, seen):
    api.is_mute = True
    api.set(TWO, READY)

    api.expire()

    assert await tasks.until(lambda: seen[-1] == {ONE, TWO}, 20)
    assert all(ONE in each for each in seen)


@pytest.mark.parametrize("seen", [0.3], indirect=True)
async def test_a_watch_that_goes_mute_lists_again(api, seen):
    api.is_mute = True

    api.set(TWO, READY)

    assert await tasks.until(lambda: seen[-1] == {ONE, TWO}, 20)
    assert all(ONE in each for each in seen)


async def test_while_the_api_fails_it_backs_off_and_keeps_the_last_endpoints(api, seen):
    api.is_down = api.is_mute = True
    api.delete(ONE)
    api.expire()

    await asyncio.sleep(2)
    assert api.lists <= 5, "without backing off, it would be 9 at the least"
    assert seen[-1] == {ONE}

    api.is_down = False
    assert await tasks.until(lambda: not seen[-1], 20)


def test_a_pod_in_two_slices_is_one_instance():
    slices = [
        endpoint_slice("six", {"fd00::1": READY}),
        endpoint_slice("old", {"10.0.0.1": LEAVING}),
        endpoint_slice("new", {"10.0.0.1": READY}),
    ]
    for each in slices:
        each["endpoints"][0]["targetRef"] = {"uid": "the same"}

    ((address, sighting),) = read_slices(map(EndpointSlice.from_dict, slices)).items()

    assert (address, sighting.leaving) == ("10.0.0.1:7400", False)


def test_a_rolling_update_loses_no_call_even_with_side_effects(stage, api):
    old, new = (pod(stage, api, effects="SIDE_EFFECTS") for _ in range(2))
    api.set(old.address, READY)
    client = start(stage, api)

    with Load(client, "leaf", {"sleep": 0.02}) as load:
        # The router hears of both at once, and has yet to reach the new one.
        new.freeze()
        api.set(old.address, LEAVING)
        api.set(new.address, READY)
        stage.wait_for(new, state="connecting")
        load.advance()
        new.thaw()
        stage.wait_for(new)
        load.advance()
        settled = old.runs
        load.advance()
        assert old.runs == settled, "a terminating pod is only for when there is no other"
        old.process.terminate()
        api.set(old.address, GONE)
        load.advance()

    assert not load.errors
    assert sorted(each["tag"] for each in old.journal() + new.journal()) == sorted(load.replies)


def test_a_call_leaves_a_pod_that_vanishes_without_a_word(stage, api):
    doomed, other = pod(stage, api), pod(stage, api)
    api.set(doomed.address, READY)
    client = start(stage, api, health_timeout="500ms", health_interval="1h")
    doomed.behave("hang")

    with ThreadPoolExecutor() as threads:
        reply = threads.submit(client.invoke, "leaf", timeout=20)
        eventually(lambda: doomed.runs)
        api.set(other.address, READY)
        stage.wait_for(other)
        doomed.freeze()
        api.delete(doomed.address)

        assert reply.result().instance == other.address


def test_a_new_version_waits_for_a_rollout_and_a_pod_must_be_what_its_labels_say(stage, api):
    stable, new, mislabelled = pod(stage, api), pod(stage, api, version="2.0.0"), pod(stage, api)
    api.set(stable.address, READY)
    api.set(new.address, READY, version="2.0")
    api.set(mislabelled.address, READY, service="payments")
    client = start(stage, api)
    stage.wait_for(stable, new)
    stage.wait_for(mislabelled, state="it serves leaf 1.0.0, but")

    assert {client.invoke("leaf").instance for _ in range(100)} == {stable.address}
    stage.router.admin.start("leaf", "2.0.0")
    eventually(lambda: client.invoke("leaf").version == "2.0.0")


def test_a_router_is_not_ready_until_it_knows_the_endpoints(stage, api):
    leaf = pod(stage, api)
    api.set(leaf.address, READY)
    api.is_down = True

    with ThreadPoolExecutor() as threads:
        starting = threads.submit(start, stage, api)
        eventually(
            lambda: any("not ready" in log.read_text() for log in stage.folder.glob("*/log"))
        )
        assert not starting.done()
        api.is_down = False

        assert starting.result().invoke("leaf").instance == leaf.address
