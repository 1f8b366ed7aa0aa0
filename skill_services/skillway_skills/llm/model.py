"""One model of one provider: sends a request, and follows its reply to the end."""

import asyncio
import contextlib

import httpx
from pydantic import ValidationError
from pydantic_core import to_json

from skillway import Context, SkillError, secrets
from skillway.chat import Completion
from skillway.usage import estimate_tokens
from skillway_skills.llm import reading
from skillway_skills.llm.connections import Connections
from skillway_skills.llm.draft import Draft
from skillway_skills.llm.failures import Failures
from skillway_skills.llm.meter import Meter
from skillway_skills.llm.request import Request
from skillway_skills.llm.settings import Settings
from skillway_skills.llm.think_tags import ThinkTags
from skillway_skills.llm.wire import Chunk

_GIVEN_UP = ("insufficient_system_resource", "aborted", "abort", "error")


class Model:
    def __init__(self, settings: Settings, key: str) -> None:
        secrets.remember({"key": key})
        self._settings, self._failures = settings, Failures(settings)
        self.key_fault = self._failures.of_key(key)
        headers = {"content-type": "application/json", "accept-encoding": "identity"}
        headers["user-agent"] = "skillway"
        if key and not self.key_fault:
            headers["authorization"] = f"Bearer {key}"
        self._connections = Connections(settings.url, headers)

    async def close(self) -> None:
        await self._connections.close()

    async def complete(self, ctx: Context, request: Request) -> Completion:
        """Cancelling it hangs up, which is how a provider is told to stop."""
        settings = self._settings
        if self.key_fault:
            raise SkillError(self.key_fault.reason, self.key_fault.message)
        body = to_json(request.body(settings))
        tokens = estimate_tokens(body)
        if settings.context_window and tokens > settings.context_window:
            raise self._failures.too_long(tokens)
        draft = Draft(settings.model, tokens, ThinkTags(expected=settings.dialect.tags_reasoning))
        with Meter(ctx, lambda: draft.usage) as meter:
            try:
                await self._exchange(ctx, body, draft)
            except SkillError:
                if not draft.has_begun:
                    meter.void()
                raise
        if draft.finish_reason in _GIVEN_UP:
            raise self._failures.outage(f"gave up on its reply ({draft.finish_reason})")
        completion = draft.completion()
        if completion["finish_reason"] == "stop" and not draft.size:
            raise self._failures.empty()
        return completion

    async def _exchange(self, ctx: Context, body: bytes, draft: Draft) -> None:
        failures, patience = self._failures, self._settings.stall_timeout
        try:
            async with asyncio.timeout(patience) as head, self._connections.post(body) as response:
                if response.status_code != 200:
                    said = await reading.error_body(response)
                    raise failures.refusal(response.status_code, response.headers, said)
                head.reschedule(None)
                async with contextlib.aclosing(reading.documents(response, patience)) as documents:
                    async for document in documents:
                        await _emit(ctx, draft.add(self._chunk(document)))
                        if draft.size > reading.MAX_REPLY_BYTES:
                            raise reading.BrokenReply(reading.TOO_LARGE)
        except TimeoutError:
            raise failures.stalled() from None
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise failures.unreachable(error) from None
        except (httpx.TransportError, OSError, reading.BrokenReply) as error:
            raise failures.broken(error) from None
        await _emit(ctx, draft.end())

    def _chunk(self, document: bytes | str) -> Chunk:
        try:
            chunk = Chunk.model_validate_json(document)
        except ValidationError:
            if document.strip():
                raise self._failures.garbled(document) from None
            raise reading.BrokenReply("its body is empty") from None
        if chunk.error or chunk.object == "error":
            raise self._failures.refusal(200, {}, document)
        if isinstance(document, bytes) and chunk.choices is None:  # Bytes are a whole reply.
            raise self._failures.garbled(document)
        return chunk


async def _emit(ctx: Context, events: list[tuple[str, str]]) -> None:
    for kind, text in events:
        await ctx.emit(text, kind=kind)
