"""Writes a line of JSON as each call begins and ends, and for each event. It holds no payloads."""

import asyncio
import json
import os
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from pydantic import BaseModel

from skillway import MeshError
from skillway.plugins import Call, Hooks, Plugin, Proceed, Response
from skillway.v1.events_pb2 import EventKind, MeshEvent


class AuditLog(Plugin):
    skillway = ">=0.1,<0.2"

    class Settings(BaseModel):
        file: Path = Path("audit.jsonl")

    async def start(self, hooks: Hooks) -> None:
        private = os.open(self.settings.file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._file = await hooks.enter(os.fdopen(private, "wb", buffering=0))
        self._writer = await hooks.enter(ThreadPoolExecutor(1))
        hooks.wrap_calls(self.note_call)
        hooks.on_event(self.note_event)

    async def note_call(self, call: Call, proceed: Proceed) -> Response:
        facts = {name: getattr(call, name) for name in ("run_id", "user", "caller", "service")}
        # Awaited, so that a call which cannot be written down is not made.
        await asyncio.wrap_future(self._write(what="began", version=call.version, **facts))
        outcome = "CANCELLED"
        try:
            response, outcome = await proceed(), "OK"
            facts["served_by"] = response.served_by
            return response
        except MeshError as error:
            outcome = error.reason
            raise
        finally:
            self._write(what="ended", outcome=outcome, **facts)

    async def note_event(self, event: MeshEvent) -> None:
        kind = EventKind.Name(event.kind).removeprefix("EVENT_KIND_").lower()
        await asyncio.wrap_future(
            self._write(what=kind, user=event.user, service=event.service, version=event.version)
        )

    def _write(self, **facts: object) -> Future[int]:
        line = json.dumps({"at": time.time(), **facts}) + "\n"
        return self._writer.submit(self._file.write, line.encode())
