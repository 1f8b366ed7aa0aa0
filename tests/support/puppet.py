"""A service that takes its contract from its environment, and its conduct from a file or input."""

import asyncio
import json
import os
import time
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from skillway import Context, Effects, MeshError, SkillError, agent, skill

OPTIONS = json.loads(os.environ["PUPPET"])
HOME = Path(OPTIONS.pop("home"))
OPTIONS["effects"] = Effects[OPTIONS["effects"]]
JOURNAL = os.open(HOME / "journal", os.O_WRONLY | os.O_APPEND | os.O_CREAT)


class Report(BaseModel):
    value: Any = None
    results: list[Any] = []
    facts: dict[str, Any] = {}


def note(what, tag, **facts):
    os.write(JOURNAL, json.dumps({"what": what, "tag": tag, **facts}).encode() + b"\n")


@(agent if "uses" in OPTIONS else skill)(**OPTIONS)
async def puppet(
    ctx: Context,
    do: str = "",
    tag: str = "",
    sleep: float = 0,
    value: Any = None,
    calls: list[dict[str, Any]] | None = None,
    at_once: bool = False,
    events: int = 0,
) -> Report:
    do = do or (HOME / "conduct").read_text()
    names = (
        "remaining",
        "run_id",
        "trace_id",
        "trace_headers",
        "caller",
        "user",
        "idempotency_key",
    )
    facts = {name: getattr(ctx, name) for name in names}
    note("began", tag, **facts)
    try:
        if do.startswith("nap "):
            await asyncio.sleep(float(do[4:]))
        for number in range(events):
            await ctx.emit({"number": number, "value": value}, kind="tick")
            ctx.metrics.count("emitted")
        await asyncio.sleep(3600 if do == "hang" else sleep)
        nested = (make_call(ctx, **call) for call in calls or ())
        results = await asyncio.gather(*nested) if at_once else [await each for each in nested]
    except asyncio.CancelledError:
        note("cancelled", tag)
        raise
    if do == "flag":
        ctx.flag("as asked")
    if do == "differ":
        value = {"customer 7": 1}
    return misbehave(do, value) or Report(value=value, results=results, facts=facts)


async def make_call(ctx, name, input=None, catch=False, **options):
    try:
        return vars(await ctx.invoke(name, input, **options))
    except MeshError as error:
        if catch:
            return {"reason": error.reason, "message": error.message}
        raise


def misbehave(do, value):
    if do == "raise":
        raise RuntimeError(value or "boom")
    if do == "crash":
        os._exit(9)
    if do == "block":
        time.sleep(3600)
    if do == "bad_output":
        return {"results": "not a list"}
    if do == "inflate":
        return Report(value="x" * value)
    if do.isupper():
        raise SkillError(do, value or "as asked")
    return None


@puppet.health_check
def healthy():
    return (HOME / "conduct").read_text() != "sick"
