"""A service's own behaviour, through `skillway.testing.run`."""

import asyncio
import time

import pytest
from pydantic import BaseModel, SecretStr

from skillway import Context, Event, MeshError, SetupError, SkillError, agent, skill, testing
from skillway.errors import Blame
from support.stage import eventually, failure


@skill
def double(ctx: Context, n: int) -> int:
    ctx.emit(n, kind="doubling")
    return 2 * n


@agent(uses=["double"])
async def quadruple(ctx: Context, n: int) -> int:
    async with ctx.stream("double", {"n": n}) as stream:
        async for event in stream:
            await ctx.emit(event.data, kind=event.kind)
    ctx.metrics.observe("size", n)
    return (await ctx.call("double", {"n": stream.reply.output["result"]}))["result"]


@agent(uses=["double"])
def plain_agent(ctx: Context, n: int) -> dict:
    return ctx.call("double", {"n": n})


def test_an_agent_runs_against_real_skills_and_everything_is_recorded():
    outcome = testing.run(quadruple, {"n": 3}, stand_ins={"double": double})

    assert outcome.output == {"result": 12}
    assert outcome.events == [Event("doubling", 3)]
    assert [call.input for call in outcome.calls] == [{"n": 3}, {"n": 6}]
    assert outcome.metrics == {"size_count": 1, "size_sum": 3}


async def async_stand_in(n):
    return n + 1


@pytest.mark.parametrize("stand_in", [{"result": 4}, lambda n: n + 1, async_stand_in])
async def test_a_stand_in_is_a_dict_or_a_function_and_a_plain_def_can_call(stand_in):
    assert testing.run(plain_agent, {"n": 3}, stand_ins={"double": stand_in}).output == {
        "result": 4
    }


def test_a_stand_in_can_fail():
    error = failure(
        testing.run, plain_agent, {"n": 3}, stand_ins={"double": SkillError("BUSY", "no")}
    )

    assert (error.reason, error.service) == ("BUSY", "double")


def test_mistakes_with_stand_ins_are_not_swallowed():
    def insists(n):
        assert n == 0, "the wrong number"

    with pytest.raises(AssertionError, match="the wrong number"):
        testing.run(plain_agent, {"n": 3}, stand_ins={"double": insists})
    with pytest.raises(SetupError, match="does not use 'dobule'"):
        testing.run(plain_agent, {"n": 3}, stand_ins={"dobule": {}})
    assert "has no stand-in" in failure(testing.run, plain_agent, {"n": 3}).message


@agent(uses=["child"])
async def reacts(ctx: Context, how: str) -> None:
    if how == "task group":
        async with asyncio.TaskGroup() as group:
            group.create_task(ctx.call("child"))
    try:
        await ctx.call("child")
    except MeshError as error:
        if how == "wraps":
            raise RuntimeError("no luck") from error
        if how == "reports":
            raise SkillError("UNAVAILABLE", "no luck")  # noqa: B904
        raise KeyError("a bug of its own")  # noqa: B904


@pytest.mark.parametrize(
    ("how", "blame", "service"),
    [
        ("task group", Blame.DEPENDENCY, "child"),
        ("wraps", Blame.DEPENDENCY, "child"),
        ("reports", Blame.DEPENDENCY, "child"),
        ("stumbles", Blame.BACKEND, "reacts"),
    ],
)
def test_a_childs_failure_is_the_childs_however_the_agent_passes_it_on(how, blame, service):
    stand_ins = {"child": SkillError("UNAVAILABLE", "down")}

    error = failure(testing.run, reacts, {"how": how}, stand_ins=stand_ins)

    assert (error.blame, error.service) == (blame, service)


@pytest.mark.parametrize(
    "raised", [SystemExit(3), StopIteration(), TimeoutError(), asyncio.CancelledError()]
)
def test_any_exception_fails_only_its_call(raised):
    @skill
    def in_thread() -> None:
        raise raised

    @skill
    async def on_loop() -> None:
        raise raised

    for service in (in_thread, on_loop):
        assert failure(testing.run, service, timeout=10).reason == "SERVICE_FAILED"


def test_a_thread_can_tell_when_its_time_is_up():
    stopped = []

    @skill
    def worker(ctx: Context) -> None:
        while ctx.remaining:
            time.sleep(0.005)
        time.sleep(0.05)
        stopped.append(True)

    assert failure(testing.run, worker, timeout=0.05).reason == "DEADLINE_EXCEEDED"
    eventually(lambda: stopped)


class Settings(BaseModel):
    greeting: str = "Hello"
    times: int = 1
    password: SecretStr = SecretStr("")


def test_settings_and_state_reach_the_steps_and_the_calls():
    steps = []

    @skill(settings=Settings)
    async def greet(ctx: Context) -> str:
        return ctx.state * ctx.settings.times

    @greet.on_start
    def prepare(settings):
        steps.append("start")
        return settings.greeting

    @greet.on_stop
    async def clean_up(state):
        steps.append(f"stop {state}")

    assert testing.run(greet, settings={"times": 2}).output == {"result": "HelloHello"}
    assert steps == ["start", "stop Hello"]
    with pytest.raises(SetupError, match="It can take 'settings' and 'state'"):
        greet.health_check(lambda connection: True)


@skill(settings=Settings)
def leaky(ctx: Context) -> None:
    password = ctx.settings.password.get_secret_value()
    raise RuntimeError(f"{password} was refused by postgres://me:hunter2@db/app")


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [({"greting": "Hi"}, "Did you mean 'greeting'"), ({"times": "x"}, "setting 'times'.*integer")],
)
def test_settings_are_checked_before_the_start(settings, complaint):
    with pytest.raises(SetupError, match=complaint):
        testing.run(leaky, settings=settings)


def test_a_secret_does_not_reach_the_caller():
    error = failure(testing.run, leaky, settings={"password": "open-sesame"})

    assert error.message.endswith("[hidden] was refused by postgres://me:[hidden]@db/app")


def test_everything_under_a_secrets_name_is_hidden():
    class Access(BaseModel):
        credentials: dict[str, str] = {"pass": "first-secret"}
        api_keys: list[str] = ["second-secret"]

    @skill(settings=Access)
    def chatty(ctx: Context) -> None:
        raise RuntimeError(str(ctx.settings))

    assert "-secret" not in failure(testing.run, chatty).message
