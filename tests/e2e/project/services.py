import asyncio
import socket

from pydantic import BaseModel

from skillway import Context, Effects, agent, skill


class Settings(BaseModel):
    build: int = 1


class Stamp(BaseModel):
    pod: str
    user: str


async def stamp(ctx: Context) -> Stamp:
    await asyncio.sleep(0.02)  # So that calls are in flight whenever anything happens.
    return Stamp(pod=socket.gethostname(), user=ctx.user or "")


async def broken(ctx: Context) -> Stamp:
    raise RuntimeError("a bad release")


def read_only(name, version, function=stamp):
    return skill(name=name, version=version, effects=Effects.READ_ONLY)(function)


work_v1 = read_only("work", "1.0.0")
work_v2 = read_only("work", "2.0.0")
work_v3 = read_only("work", "3.0.0", broken)
primary = read_only("primary", "1.0.0")
spare = read_only("spare", "1.0.0")
# It may have side effects, so no retry can hide a call that was cut off.
record = skill(name="record", version="1.0.0", settings=Settings)(stamp)


@agent(version="1.0.0", uses=["work", "record"])
async def chain(ctx: Context) -> Stamp:
    await ctx.call("work")
    return Stamp(**await ctx.call("record"))
