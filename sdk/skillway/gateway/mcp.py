"""The MCP door: services as tools. Load it with `mcp_sdk.load`."""

import asyncio
import itertools
from collections.abc import Mapping
from importlib import metadata
from typing import Any

import anyio
from mcp import MCPError, stdio_server, types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic_core import from_json, to_json
from starlette.types import Receive, Scope, Send

from skillway.calls import check_label
from skillway.contract import Contract, Effects, JsonSchema
from skillway.durations import parse_duration
from skillway.errors import InvalidInput, MeshError, RouterUnreachable, SetupError
from skillway.gateway import problems
from skillway.gateway.backend import Backend, Request, Response
from skillway.hints import quoted, suggest
from skillway.wire.streaming import Emit

_OPTIONS = (
    "skillway/version",
    "skillway/timeout",
    "skillway/sticky_key",
    "skillway/idempotency_key",
)


class McpDoor:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._server: Server[Any] = Server(
            "skillway",
            version=metadata.version("skillway"),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            # Or the SDK lists every tool before each call, for headers that nothing here reads.
            get_tool_input_schema=lambda _: None,
        )

    async def serve_stdio(self) -> None:
        """Returns when standard input closes, having cancelled the calls that still run."""
        async with stdio_server() as (incoming, outgoing):
            await self._server.run(incoming, outgoing, self._server.create_initialization_options())

    async def serve_http(self, scope: Scope, receive: Receive, send: Send) -> None:
        # One for each request, so that no task outlives the request that it serves.
        manager = StreamableHTTPSessionManager(
            self._server, stateless=True, max_request_body_size=self._backend.max_payload
        )
        async with manager.run():
            await manager.handle_request(scope, receive, send)

    async def _list_tools(
        self, context: ServerRequestContext[Any], _: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        try:
            contracts = await self._backend.contracts(_authorization(context))
        except (MeshError, SetupError) as error:
            text, problem = _explain(error)
            raise MCPError(types.INTERNAL_ERROR, text, problem) from error
        return types.ListToolsResult(tools=list(map(_tool, contracts)), cache_scope="private")

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            request = _request(params.name, params.arguments or {}, params.meta or {})
            if "progress_token" in (params.meta or {}):
                request.emit = _as_progress(context)
            return _result(await self._invoke(request, _authorization(context)))
        except (MeshError, SetupError) as error:
            text, problem = _explain(error)
            return types.CallToolResult(
                content=[types.TextContent(text=text)],
                is_error=True,
                _meta={"skillway/error": problem},
            )

    async def _invoke(self, request: Request, authorization: str) -> Response:
        """In a task, as gRPC swaps a cancellation for its own, which would end the session."""
        call = asyncio.create_task(self._backend.invoke(request, authorization))
        try:
            await asyncio.wait([call])
            return call.result()
        finally:
            if call.cancel():
                with anyio.CancelScope(shield=True):
                    await asyncio.gather(call, return_exceptions=True)


def _authorization(context: ServerRequestContext[Any]) -> str:
    return context.request.headers.get("authorization", "") if context.request else ""


def _tool(contract: Contract) -> types.Tool:
    return types.Tool(
        name=contract.name,
        description=contract.description,
        input_schema=_object_schema(contract.input_schema),
        output_schema=_object_schema(contract.output_schema),
        annotations=types.ToolAnnotations(
            read_only_hint=contract.effects is Effects.READ_ONLY,
            idempotent_hint=contract.effects <= Effects.IDEMPOTENT,
            # No contract promises that its writes only add.
            destructive_hint=contract.effects is not Effects.READ_ONLY,
        ),
        _meta={"skillway/version": contract.version},
    )


def _object_schema(schema: JsonSchema) -> JsonSchema:
    """The same schema as MCP wants it spelt, since one that it refuses spoils the whole list."""
    spelt = {**schema, "type": "object"}
    if fields := schema.get("properties"):
        spelt["properties"] = {
            name: {} if field is True else {"not": {}} if field is False else field
            for name, field in fields.items()
        }
    return spelt


def _request(name: str, arguments: dict[str, Any], meta: Mapping[str, Any]) -> Request:
    for key in meta:
        if key.startswith("skillway/") and key not in _OPTIONS:
            raise InvalidInput(f"There is no option {quoted(key)}. {suggest(key, _OPTIONS)}")

    def text(key: str) -> str:
        if not isinstance(value := meta.get(key), str | None):
            raise InvalidInput(f"{key} in _meta must be a string.")
        return check_label(key, value or "")

    def trace(key: str) -> str:
        # As W3C asks, a malformed trace never fails a call.
        return value if isinstance(value := meta.get(key), str) else ""

    try:
        given = meta.get("skillway/timeout")
        timeout = None if given is None else parse_duration(given)
    except ValueError as error:
        raise InvalidInput(f"skillway/timeout in _meta is wrong: {error}.") from None
    return Request(
        check_label("name", name),
        to_json(arguments),
        version=text("skillway/version"),
        sticky_key=text("skillway/sticky_key"),
        timeout=timeout,
        idempotency_key=text("skillway/idempotency_key"),
        traceparent=trace("traceparent"),
        tracestate=trace("tracestate"),
    )


def _as_progress(context: ServerRequestContext[Any]) -> Emit:
    counts = itertools.count(1)

    async def emit(kind: str, data: bytes) -> None:
        message = b'{"kind":%b,"data":%b}' % (to_json(kind), data)
        await context.session.report_progress(next(counts), message=message.decode())

    return emit


def _result(response: Response) -> types.CallToolResult:
    return types.CallToolResult(
        content=[types.TextContent(text=response.output.decode())],
        structured_content=from_json(response.output),
        _meta={
            "skillway/run_id": response.run_id,
            "skillway/version": response.version,
            "skillway/served_by": response.served_by,
        },
    )


def _explain(error: MeshError | SetupError) -> tuple[str, dict[str, Any]]:
    """Text for a model, and problem details for a program."""
    if isinstance(error, SetupError):  # The token's or the CA's file has gone bad since the start.
        error = RouterUnreachable(str(error))
    problem = from_json(problems.body_of(error)) | {"retry_after": error.retry_after}
    return f"{error.reason}: {problem['detail']}", problem
