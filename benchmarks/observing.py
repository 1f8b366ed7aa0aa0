"""What metrics, an open console and tracing cost. Here the baseline is Skillway without them."""

import asyncio
import os
import tempfile
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import httpx
import uvloop
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks import services, uncounted
from benchmarks.load import Timing, drive
from benchmarks.report import Row
from benchmarks.speed import TEXT, WORDS, compare, in_turn
from skillway import AsyncClient, tasks, testing
from skillway.testing import Mesh

SPANS_PER_CALL = 3
_mesh = partial(testing.mesh, services.count, log_level="error")


def measure(rounds: int, seconds: float) -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        switch = Path(scratch, "off")
        plugin = {"path": uncounted.__file__, "settings": {"switch": switch}}
        with _mesh(plugins={"uncounted": plugin}) as mesh:
            rows = [uvloop.run(_watching(mesh, switch, rounds, seconds))]
            return rows + [_tracing(mesh, share, rounds, seconds) for share in (0.01, 1)]


async def _load(mesh: Mesh, seconds: float) -> Timing:
    async with AsyncClient(mesh.address) as client:

        async def count() -> object:
            return (await client.call("count", {"text": TEXT}))["words"]

        return await drive(count, WORDS, callers=64, seconds=seconds)


def _counted(mesh: Mesh) -> int:
    return sum(each.recent.calls for each in mesh.admin.figures().services)


async def _watching(mesh: Mesh, switch: Path, rounds: int, seconds: float) -> Row:
    admin = mesh.admin

    def look() -> None:
        """As a console's page on one service does, and as Prometheus does far less often."""
        admin.services()
        admin.rollouts()
        admin.figures("count")
        http.get("/metrics").raise_for_status()

    async def keep_looking() -> None:
        while True:
            await asyncio.gather(asyncio.to_thread(look), asyncio.sleep(1))

    async def watched() -> Timing:
        async with tasks.background(keep_looking()):
            return await _load(mesh, seconds)

    async def unwatched() -> Timing:
        await asyncio.to_thread(switch.touch)
        await asyncio.sleep(3 * uncounted.POLL_INTERVAL)
        before, timing = _counted(mesh), await _load(mesh, seconds)
        if _counted(mesh) > before:
            raise SystemExit("The baseline's calls were counted.")
        await asyncio.to_thread(switch.unlink)
        await asyncio.sleep(3 * uncounted.POLL_INTERVAL)
        return timing

    with httpx.Client(base_url=mesh.http_url, trust_env=False) as http:
        pairs = await in_turn(watched, unwatched, rounds)
    return compare("Metrics and a console, read each second, against no counting", pairs, 0.95)


def _tracing(untraced: Mesh, share: float, rounds: int, seconds: float) -> Row:
    batches: list[int] = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            sources = ExportTraceServiceRequest.FromString(body).resource_spans
            batches.append(sum(len(it.spans) for each in sources for it in each.scope_spans))
            self.send_response_only(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
            "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
            "OTEL_TRACES_SAMPLER_ARG": str(share),
        }
        with mock.patch.dict(os.environ, variables), _mesh() as traced:
            ours, theirs = (partial(_load, each, seconds) for each in (traced, untraced))
            pairs = uvloop.run(in_turn(ours, theirs, rounds))
            calls = traced.call("count", {"text": ""})["words"]
        collector.shutdown()
    # An exporter that falls behind drops spans, which would flatter the rate.
    spans = sum(batches) / SPANS_PER_CALL / calls
    return compare(f"Tracing {share:.0%} of runs (spans arrived for {spans:.1%})", pairs)
