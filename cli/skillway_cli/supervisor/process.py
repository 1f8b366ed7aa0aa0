"""The supervisor's end of one child process."""

import asyncio
import contextlib
import json
import os
import socket
from typing import Any

from skillway import tasks
from skillway.environment import minimal_environment
from skillway.processes import PYTHON, Nursery, describe_ending
from skillway_cli.supervisor.child import provisional_name
from skillway_cli.supervisor.relay import Receiver
from skillway_cli.supervisor.wishes import Wish


class Process:
    """Its owner must `close` it."""

    def __init__(self, nursery: Nursery, wish: Wish) -> None:
        self._nursery = nursery
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        readers, (messages, stdout, stderr) = zip(os.pipe(), os.pipe(), os.pipe(), strict=True)
        passed = theirs.detach(), messages
        try:
            self._child = nursery.spawn(
                [*PYTHON, "-m", "skillway_cli.supervisor.child", *map(str, passed)],
                pass_fds=passed,
                stdout=stdout,
                stderr=stderr,
                env=minimal_environment(wish.env),
                cwd=wish.folder,
            )
        finally:
            for descriptor in (*passed, stdout, stderr):
                os.close(descriptor)
        self.output = Receiver(provisional_name(wish.target, wish.name), *readers)

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    async def ask(self, job: dict[str, Any]) -> dict[str, Any]:
        """The child's answer to a job, which has an `error` if the child failed or died.

        The job goes by socket, since settings may hold secrets.
        """
        loop, answer = asyncio.get_running_loop(), bytearray()
        with contextlib.suppress(ConnectionError):
            await loop.sock_sendall(self._socket, json.dumps(job, default=str).encode() + b"\n")
            while chunk := await loop.sock_recv(self._socket, 2**16):
                answer += chunk
                if chunk.endswith(b"\n"):
                    facts: dict[str, Any] = json.loads(answer)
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

    def close(self) -> None:
        self._nursery.kill(self._child)
        self._socket.close()
        self.output.close()
