"""How quickly runs are found in a store of a million calls, all of which were really made."""

import asyncio
import subprocess
import time
from collections.abc import Callable

import uvloop

from benchmarks import workflows
from benchmarks.report import Row
from skillway import AsyncClient
from skillway.processes import PYTHON

CALLS = 1_000_000
TARGET = 0.5


def measure() -> list[Row]:
    with workflows.running() as mesh:
        first, runs = uvloop.run(_fill(mesh.address)), mesh.runs
        if runs.list().lost_records or len(runs.show(first).calls) != workflows.STEPS + 1:
            raise SystemExit("The journal does not hold every run, so the figures do not count.")

        def command(*words: str) -> Callable[[], object]:
            whole = [*PYTHON, "-m", "skillway_cli", "runs", *words, "--router", mesh.address]
            return lambda: subprocess.run(whole, check=True, capture_output=True)

        questions: dict[str, Callable[[], object]] = {
            "list the newest": runs.list,
            "list by a status that none has": lambda: runs.list(status="failed"),
            "list by a service that none called": lambda: runs.list(service="other"),
            "list by a keyword that none has": lambda: runs.list(keywords="nowhere"),
            "show the oldest": lambda: runs.show(first[:12]),
            "`skillway runs list`, with its start-up": command("list"),
            "`skillway runs show`, with its start-up": command("show", first),
        }
        times = {name: sorted(_time(ask) for _ in range(5))[2] for name, ask in questions.items()}
    return [
        Row(
            f"A million calls: {name}",
            f"{took * 1e3:.0f} ms",
            target="under 500 ms",
            met=took < TARGET,
        )
        for name, took in times.items()
    ]


async def _fill(router: str) -> str:
    """Returns the id of the first run."""
    async with AsyncClient(router, token="", ca="") as client:
        first = await client.invoke("recorded", {"number": 0})
        numbers = iter(range(CALLS // (workflows.STEPS + 1)))

        async def caller() -> None:
            for number in numbers:
                await client.call("recorded", {"number": number})

        await asyncio.gather(*(caller() for _ in range(workflows.RUNS_AT_ONCE)))
    return first.run_id


def _time(ask: Callable[[], object]) -> float:
    began = time.perf_counter()
    ask()
    return time.perf_counter() - began
