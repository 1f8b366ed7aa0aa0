"""One session with an MCP server: its tools, calls to them, and whose failure a failure is."""

import asyncio
from collections import deque
from collections.abc import Coroutine
from typing import Any, cast

import httpx2
from mcp import Client, MCPError, types
from mcp.shared.exceptions import SessionNotFoundError
from pydantic import ValidationError
from pydantic_core import from_json, to_json

from skillway import secrets, tasks
from skillway.contract import Effects
from skillway.errors import (
    InvalidOutput,
    MeshError,
    OutcomeUnknown,
    ServiceFailed,
    SetupError,
    SkillError,
    Unavailable,
)
from skillway.hints import field_path
from skillway.wire.failures import shorten
from skillway.wire.streaming import Emit
from skillway_router.fleet.transports import Output
from skillway_router.mcp import http
from skillway_router.mcp.tools import Tool

MOST_TOOLS = 1000
_MOST_PROGRESS = 256  # MCP cannot slow a server down, so a slow reader loses the oldest.
_ANY_OBJECT = {"type": "object"}


class Session:
    def __init__(self, client: Client, retired: asyncio.Event, stale: asyncio.Event) -> None:
        self.client = client
        self.retired = retired  # It takes no more calls.
        self.stale = stale  # Its tools should be listed again.
        self._calls: set[asyncio.Task[types.CallToolResult]] = set()

    async def tools(self) -> list[Tool]:
        listed: list[types.Tool] = []
        cursor = None
        for _ in range(MOST_TOOLS):
            page = await self.client.list_tools(cursor=cursor)
            listed += page.tools
            if len(listed) > MOST_TOOLS:
                break
            if not (cursor := page.next_cursor):
                return [self._describe(each) for each in listed]
        raise SetupError(f"its list of tools goes on past the limit of {MOST_TOOLS:,}")

    def start(
        self, call: Coroutine[Any, Any, types.CallToolResult]
    ) -> asyncio.Task[types.CallToolResult]:
        """In a task, since telling a stuck server of a cancel must not hold up a deadline."""
        task = asyncio.create_task(call)
        self._calls.add(task)
        task.add_done_callback(self._reap)
        return task

    async def drain(self) -> None:
        await tasks.until(lambda: not self._calls)

    async def close(self) -> None:
        self.retired.set()
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)

    def _reap(self, task: asyncio.Task[types.CallToolResult]) -> None:
        self._calls.discard(task)
        if not task.cancelled() and task.exception():
            self.stale.set()  # The tool, or the server, may have gone.

    def _describe(self, tool: types.Tool) -> Tool:
        hints, effects = tool.annotations or types.ToolAnnotations(), Effects.SIDE_EFFECTS
        if hints.read_only_hint or hints.idempotent_hint:
            effects = Effects.READ_ONLY if hints.read_only_hint else Effects.IDEMPOTENT
        schema = tool.output_schema or _ANY_OBJECT
        return Tool(
            tool.name,
            tool.description or "",
            tool.input_schema,
            schema if schema.get("type") == "object" else _ANY_OBJECT,
            effects,
            ToolTransport(self, tool.name),
        )


class ToolTransport:
    def __init__(self, session: Session, tool: str) -> None:
        self._session = session
        self._tool = tool

    async def call(
        self, payload: bytes, context: dict[str, str], timeout: float, emit: Emit | None, owner: Any
    ) -> Output:
        if self._session.retired.is_set():
            raise Unavailable("The session closed before the call was sent. Try again.")
        reports: deque[bytes] = deque(maxlen=_MOST_PROGRESS)
        news = asyncio.Event()

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            report = {"progress": progress, "total": total, "message": message}
            reports.append(to_json(report, inf_nan_mode="null"))
            news.set()

        meta = {key: context[key] for key in ("traceparent", "tracestate") if context.get(key)}
        meta["skillway/idempotency_key"] = context["idempotency_key"]
        call = self._session.start(
            self._session.client.call_tool(
                self._tool,
                from_json(payload),
                progress_callback=on_progress if emit else None,
                meta=cast(types.RequestParamsMeta, meta),
            )
        )
        call.add_done_callback(lambda _: news.set())
        try:
            while reports or not call.done():
                await news.wait()
                news.clear()
                while emit and reports:
                    await emit("progress", reports.popleft())
        finally:
            call.cancel()
        if call.cancelled():
            raise OutcomeUnknown("The session closed during the call.")
        if error := call.exception():
            raise _as_mesh_error(error) from error
        return to_json(_output_of(call.result())), False

    async def wait_retired(self) -> None:
        await self._session.retired.wait()


def _output_of(result: types.CallToolResult) -> Any:
    text = "\n".join(each.text for each in result.content if isinstance(each, types.TextContent))
    if result.is_error:
        raise SkillError("TOOL_ERROR", _presentable(text) or "The tool failed without a word.")
    if (value := result.structured_content) is not None:
        return value if isinstance(value, dict) else {"result": value}
    others = [
        each.model_dump(mode="json", by_alias=True, exclude_none=True)
        for each in result.content
        if not isinstance(each, types.TextContent)
    ]
    return {"text": text, "content": others} if others else {"text": text}


def _as_mesh_error(error: BaseException) -> MeshError:
    cause = cause_of(error)
    if isinstance(error, ValidationError):
        return InvalidOutput(f"The call failed, as {cause}.")
    if isinstance(error, SessionNotFoundError) or http.never_started(error):
        return Unavailable(f"The call was not taken, as {cause}.")
    if isinstance(error, MCPError) and error.code == types.CONNECTION_CLOSED:
        # A server's own errors may have this code too, and then what it did is just as unknown.
        return OutcomeUnknown(f"The call may have run, but {cause}.")
    if isinstance(error, MCPError) and error.code == types.INVALID_PARAMS:
        return SkillError("INVALID_ARGUMENT", _presentable(error.message))
    return ServiceFailed(f"The MCP server failed the call: {cause}.")


def cause_of(error: BaseException) -> str:
    """A clause that is safe to show."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ValidationError):  # Its text would quote the answer.
        return _presentable(
            f"its answer is not valid MCP, at {field_path(error.errors()[0]['loc'])}"
        )
    if isinstance(error.__cause__, httpx2.RequestError):
        return _presentable(http.explain(error.__cause__))
    if isinstance(error, MCPError):
        return f"the exchange ended with: {_presentable(error.message)}"
    return _presentable(str(error)) or type(error).__name__


def _presentable(text: str) -> str:
    return shorten(secrets.redact(text))
