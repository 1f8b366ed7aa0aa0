"""Each language's client calls Python skills, through a router with tokens and TLS."""

import json

import pytest

from languages.examples import BUILD_TIMEOUT, ROOT
from support.keys import Keys, secure

pytestmark = pytest.mark.timeout(BUILD_TIMEOUT + 60)


@pytest.fixture(scope="module")
def keys(shared_stage):
    keys = secure(shared_stage)
    shared_stage.write("skillway.yaml", json.dumps(keys.config))
    shared_stage.dev(ROOT / "tests/languages/services.py")
    return keys


@pytest.fixture
def call(example, keys, shared_stage):
    def call(name, input, *flags, timeout="40", **env):
        arguments = [*flags, "--timeout", timeout, name, json.dumps(input)]
        return example.call(shared_stage, *arguments, **env)

    return call


def reason(done):
    assert done.returncode == 1, done.stdout
    return done.stderr.splitlines()[-1].partition(":")[0]


def test_it_gets_a_result(call):
    done = call("spell", {"word": "Hi"})

    assert (done.returncode, done.stdout) == (0, '{"spelling":"Hotel India"}\n')


def test_it_gets_events_and_then_the_result(call):
    done = call("spell", {"word": "Hi"}, "--stream")

    assert done.returncode == 0
    assert done.stdout == 'letter "Hotel"\nletter "India"\n{"spelling":"Hotel India"}\n'


def test_its_user_and_deadline_reach_the_skill_and_a_large_output_comes_back(call, keys):
    token = keys.token("call:witness", user="ann")

    output = json.loads(call("witness", {"padding": 5 * 2**20}, SKILLWAY_TOKEN=token).stdout)

    assert output["user"] == "ann"
    assert output["remaining"] < 41, "the skill's own timeout is an hour"
    assert len(output["padding"]) == 5 * 2**20


def test_its_deadline_ends_a_long_call(call):
    assert reason(call("spell", {"word": "a" * 400}, timeout="1")) == "DEADLINE_EXCEEDED"


@pytest.mark.parametrize("flags", [[], ["--stream"]], ids=["unary", "stream"])
def test_it_reads_a_skills_own_reason(call, flags):
    done = call("spell", {"word": "a!"}, *flags)

    assert reason(done) == "UNKNOWN_LETTER"
    assert "'!' has no name." in done.stderr


def test_a_token_that_is_missing_or_lacks_the_scope_is_refused(call, keys):
    narrow = keys.token("call:witness")

    assert reason(call("spell", {"word": "a"}, SKILLWAY_TOKEN="")) == "UNAUTHENTICATED"
    assert reason(call("spell", {"word": "a"}, SKILLWAY_TOKEN=narrow)) == "FORBIDDEN"


def test_it_does_not_trust_a_router_of_another_authority(call, tmp_path):
    other = Keys(tmp_path / "keys")

    done = call("spell", {"word": "a"}, SKILLWAY_CA=str(other.ca))

    assert done.returncode == 1
    assert "UNAVAILABLE: " in done.stderr
