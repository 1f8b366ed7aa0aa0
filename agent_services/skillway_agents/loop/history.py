"""One conversation, as the `memory` skill keeps it."""

import hashlib
from typing import Any

from skillway import Context
from skillway.chat import Message
from skillway_agents.loop.window import Window


class History:
    def __init__(self, ctx: Context, memory: str, conversation: str, message: str) -> None:
        self._ctx, self._memory, self._conversation = ctx, memory, conversation
        # A repeated call replaces its own turn, and does not see it.
        self._turn = hashlib.sha256(f"{ctx.idempotency_key}\0{message}".encode()).hexdigest()[:32]

    async def load(self, window: Window, max_bytes: int | None) -> None:
        past = await self._ask("load", key=self._turn, max_bytes=max_bytes)
        window.summary = past["summary"]
        for turn in past["turns"]:
            window.add_exchange(turn["value"], turn["number"])

    async def append(self, messages: list[Message]) -> None:
        await self._ask("append", key=self._turn, value=messages)

    async def summarise(self, summary: str, through: int) -> None:
        await self._ask("summarise", value=summary, through=through)

    async def keep(self, key: str, value: Any) -> None:
        await self._ask("keep", key=key, value=value)

    async def fetch(self, key: str) -> Any:
        return (await self._ask("fetch", key=key))["value"]

    async def _ask(self, action: str, **fields: Any) -> dict[str, Any]:
        input = {"action": action, "conversation": self._conversation, **fields}
        return await self._ctx.call(self._memory, input)
