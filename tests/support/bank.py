"""An agent that moves money through a skill with side effects, which writes each down."""

import asyncio
import os
from pathlib import Path

from pydantic import SecretStr

from skillway import Context, Effects, agent, skill

HOME = Path(os.environ["BANK"])


def note(name, line):
    with (HOME / name).open("a") as file:
        file.write(line + "\n")


async def wait_at(gate):
    """For as long as a test keeps a file of this name."""
    while (HOME / gate).exists():  # noqa: ASYNC110
        await asyncio.sleep(0.01)


@skill(effects=Effects.READ_ONLY)
async def quote(tag: str, step: int, nap: float = 0) -> int:
    note("quoted", f"{tag}/{step}")
    await wait_at(f"hold-quote-{tag}-{step}")
    await asyncio.sleep(nap)
    return 10 + step


@skill()
async def pay(
    tag: str, step: int, amount: int, nap: float = 0, pin: SecretStr | None = None
) -> int:
    await asyncio.sleep(nap)
    note("paid", f"{tag}/{step}")
    await wait_at(f"hold-pay-{tag}-{step}")
    await asyncio.sleep(nap)
    return amount


@agent(uses=["quote", "pay"], effects=Effects.READ_ONLY)
async def settle(ctx: Context, tag: str, steps: int = 2, nap: float = 0, code: str = "") -> int:
    total, fee = 0, int((HOME / "fee").exists())
    for step in range(0 if (HOME / "lazy").exists() else steps):
        order = {"tag": tag, "step": step, "nap": nap}
        amount = (await ctx.call("quote", order))["result"] + fee
        total += (await ctx.call("pay", {**order, "amount": amount, "pin": code or None}))["result"]
        await ctx.emit(step, kind="paid")
    return total
