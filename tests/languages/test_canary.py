"""A skill moves from Python to Go while it is being called."""

import json
from types import SimpleNamespace

import pytest

from languages.examples import BUILD_TIMEOUT, ROOT
from support.keys import secure
from support.stage import Load

pytestmark = pytest.mark.timeout(BUILD_TIMEOUT + 60)


def test_a_canary_moves_a_skill_from_python_to_go_with_no_failed_call(go, stage):
    keys = secure(stage)
    canary = go.serve(stage)
    config = {
        **keys.config,
        "discovery": {"addresses": canary.address},
        "routes": {"spell": {"rollout": {"min_calls": 30, "min_time": "500ms"}}},
    }
    stage.write("skillway.yaml", json.dumps(config))
    client = stage.dev(f"{ROOT}/tests/languages/services.py:spell")
    stage.wait_for(canary)
    stage.env["SKILLWAY_ROUTER"] = stage.router.address
    untagged = SimpleNamespace(invoke=lambda name, _: client.invoke(name, {"word": "go"}))

    with Load(untagged, "spell") as load:
        load.advance()
        before = {reply.version for reply in load.replies.copy().values()}
        rollout = stage.run("rollout", "start", "spell", go.version, "--wait")
        load.advance()

    assert rollout.returncode == 0, rollout.stdout + rollout.stderr
    assert not load.errors
    replies = [load.replies[tag] for tag in sorted(load.replies, key=int)]
    assert before == {"1.0.0"}
    assert {reply.instance for reply in replies[-50:]} == {canary.address}
    assert {reply.attempts for reply in replies} == {1}, "no retry hid a failure"
    assert {reply.output["spelling"] for reply in replies} == {"Golf Oscar"}
