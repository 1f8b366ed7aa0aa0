"""Answers a repeated READ_ONLY call from memory. Each user, caller and version has its own."""

import hashlib
import time
from collections import OrderedDict

from pydantic import BaseModel, ByteSize

from skillway import Effects
from skillway.durations import Duration
from skillway.plugins import Call, Hooks, Plugin, Proceed, Response

_ENTRY_BYTES = 300


class Cache(Plugin):
    skillway = ">=0.1,<0.2"

    class Settings(BaseModel):
        services: list[str]  # Named, since only you know how stale an answer may be.
        ttl: Duration = 60.0
        max_size: ByteSize = ByteSize(64 * 2**20)

    async def start(self, hooks: Hooks) -> None:
        self._entries: OrderedDict[object, tuple[float, bytes]] = OrderedDict()  # Oldest first.
        self._size = 0
        hooks.wrap_calls(self.answer)

    async def answer(self, call: Call, proceed: Proceed) -> Response | bytes:
        is_plain = not (call.is_streaming or call.is_trial or call.is_opaque)
        if not (
            is_plain
            and call.effects is Effects.READ_ONLY
            and call.service in self.settings.services
        ):
            return await proceed()
        self._evict()
        digest = hashlib.sha256(call.input_json).digest()
        key = call.service, call.version, call.user, call.caller, digest
        if key in self._entries:
            return self._entries[key][1]
        response = await proceed()
        # Not a fallback's answer, which would then outlast the outage.
        is_its_own = (response.served_by, response.version) == (call.service, call.version)
        if is_its_own and key not in self._entries:
            self._entries[key] = time.monotonic() + self.settings.ttl, response.output
            self._size += len(response.output) + _ENTRY_BYTES
            self._evict()
        return response

    def _evict(self) -> None:
        while self._entries:
            expires_at, output = next(iter(self._entries.values()))
            if expires_at > time.monotonic() and self._size <= self.settings.max_size:
                return
            self._entries.popitem(last=False)
            self._size -= len(output) + _ENTRY_BYTES
