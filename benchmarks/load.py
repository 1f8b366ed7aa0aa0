"""Load generators. Each checks the answers that it times."""

import asyncio
import re
import struct
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from google.protobuf.message import Message

Call = Callable[[], Awaitable[object]]


@dataclass(frozen=True)
class Timing:
    rate: float
    median: float = 0
    p99: float = 0


async def drive(call: Call, expected: object, *, callers: int, seconds: float) -> Timing:
    """Keep `callers` calls in flight for a time."""
    latencies: list[float] = []
    began = time.perf_counter()

    async def caller() -> None:
        while (sent := time.perf_counter()) < began + seconds:
            if (answer := await call()) != expected:
                raise SystemExit(f"A wrong answer: {str(answer)[:200]}")
            latencies.append(time.perf_counter() - sent)

    await asyncio.gather(*(caller() for _ in range(callers)))
    rate = len(latencies) / (time.perf_counter() - began)
    latencies.sort()
    return Timing(rate, latencies[len(latencies) // 2], latencies[int(0.99 * len(latencies))])


async def h2load(
    url: str, request: Message, reply_bytes: int, served: Call, *, connections: int, calls: int
) -> Timing:
    """Keep 64 calls in flight from a C client.

    h2load does not read gRPC replies, so they are checked by their total size (a failure has no
    body) and by the service's own count, which `served` fetches.
    """
    before = await served()
    with tempfile.NamedTemporaryFile() as body:
        message = request.SerializeToString()
        body.write(struct.pack(">BI", 0, len(message)) + message)
        body.flush()
        shape = ["-n", str(calls), "-c", str(connections), "-m", str(64 // connections)]
        headers = ["-H", "content-type: application/grpc", "-H", "te: trailers"]
        command = ["h2load", *shape, "-d", body.name, *headers, url]
        run = await asyncio.to_thread(
            subprocess.run, command, capture_output=True, text=True, timeout=120
        )
    rate = re.search(r"finished in .*?, ([\d.]+) req/s", run.stdout)
    data = re.search(r"\((\d+)\) data", run.stdout)
    counted = await served() - before - 1  # type: ignore[operator]
    if not (rate and data) or counted != calls or int(data[1]) < calls * (5 + reply_bytes):
        raise SystemExit(
            f"The service answered {counted} of {calls} calls.\n{run.stdout}{run.stderr}"
        )
    return Timing(float(rate[1]))
