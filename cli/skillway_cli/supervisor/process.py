"""The supervisor's end of one child process."""

import asyncio
import contextlib
import json
import socket
import subprocess
from collections.abc import AsyncIterator
from typing import Any

from skillway import tasks
from skillway.environment import minimal_environment
from skillway.processes import PYTHON, Nursery, describe_ending
from skillway_cli.supervisor.wishes import Wish


class Process:
    def __init__(self, child: subprocess.Popen[bytes], answers: asyncio.StreamReader) -> None:
        self._child = child
        self._answers = answers

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    async def answer(self) -> dict[str, Any]:
        """What the child says of its job. It has an `error` if the child failed or died."""
        with contextlib.suppress(ConnectionError):
            if line := await self._answers.readline():
                facts: dict[str, Any] = json.loads(line)
                return facts
        return {"error": f"Its process {await self.ending()} while starting."}

    async def ending(self) -> str:
        """Wait for it to end, and say how it did."""
        while (code := self._child.poll()) is None:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        return describe_ending(code)

    async def stop(self, grace: float) -> None:
        self._child.terminate()
        await tasks.until(lambda: not self.alive, grace)


@contextlib.asynccontextmanager
async def spawned(nursery: Nursery, wish: Wish, **job: Any) -> AsyncIterator[Process]:
    """Start a child with a job. The job goes by socket, since settings may hold secrets."""
    ours, theirs = socket.socketpair()
    with theirs:
        child = nursery.spawn(
            [*PYTHON, "-m", "skillway_cli.supervisor.child", str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            env=minimal_environment(wish.env),
            cwd=wish.folder,
        )
    try:
        answers, jobs = await asyncio.open_connection(sock=ours, limit=2**26)
        with contextlib.closing(jobs):
            job = {"target": wish.target, "name": wish.name, "settings": wish.settings, **job}
            jobs.write(json.dumps(job, default=str).encode() + b"\n")
            yield Process(child, answers)
    finally:
        nursery.kill(child)
