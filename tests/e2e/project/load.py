"""Calls the mesh steadily from inside the cluster, and prints a line for each second."""

import asyncio
import itertools
import json
import os
import ssl
import time
from collections import Counter
from pathlib import Path

import grpc
import httpx

from skillway import AsyncClient
from skillway.v1.router_pb2 import InvokeRequest
from skillway.v1.router_pb2_grpc import RouterStub

TARGETS = ["work", "record", "work", "chain", "work", "primary"]
CALLERS, PAUSE, LONGEST_RUN = 4, 0.04, 1200
answers, failures = Counter(), []


async def keep_calling(kind, call):
    for target in itertools.cycle(TARGETS):
        try:
            served_by, version, output = await call(target)
            assert output["user"] == "load"
            answers[f"{kind} {target} {served_by} {version} {output['pod']}"] += 1
        except Exception as error:
            failures.append(f"{kind} {target}: {error!r}")
        await asyncio.sleep(PAUSE)


async def main():
    trust = grpc.ssl_channel_credentials(Path(os.environ["SKILLWAY_CA"]).read_bytes())  # noqa: ASYNC240
    invoke = RouterStub(grpc.aio.secure_channel(os.environ["SKILLWAY_ROUTER"], trust)).Invoke
    metadata, client = [("authorization", f"Bearer {os.environ['SKILLWAY_TOKEN']}")], AsyncClient()

    web = httpx.AsyncClient(
        base_url="https://" + os.environ["SKILLWAY_ROUTER"].replace(":7400", ":7401"),
        headers=metadata,
        verify=ssl.create_default_context(cafile=os.environ["SKILLWAY_CA"]),
        timeout=10,
    )

    async def python(target):
        reply = await client.invoke(target, timeout=10)
        return reply.served_by, reply.version, reply.output

    async def stock(target):
        reply = await invoke(InvokeRequest(target=target), metadata=metadata, timeout=10)
        return reply.served_by, reply.version, json.loads(reply.output_json)

    async def http(target):
        reply = (await web.post(f"/v1/invoke/{target}", json={})).raise_for_status().json()
        return reply["served_by"], reply["version"], reply["output"]

    callers = [
        asyncio.create_task(keep_calling(call.__name__, call))
        for call in (python, stock, http) * CALLERS
    ]
    for _ in range(LONGEST_RUN):
        await asyncio.sleep(1)
        print(
            json.dumps(
                {
                    "until": time.time(),
                    "answers": answers,
                    "failures": failures[:50],
                    "failed": len(failures),
                }
            )
        )
        answers.clear()
        failures.clear()
    for caller in callers:
        caller.cancel()


asyncio.run(main())
