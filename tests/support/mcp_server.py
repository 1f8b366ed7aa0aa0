"""An MCP server made with the official SDK: on stdio, or with a port, by streamable HTTP."""

import asyncio
import os
import sys
from pathlib import Path
from typing import Any

import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from starlette.responses import Response

server = MCPServer("sample", log_level="WARNING")
READS = ToolAnnotations(read_only_hint=True)


@server.tool(annotations=READS)
def echo(value: Any = None) -> dict[str, Any]:
    """Return the value."""
    return {"value": value}


@server.tool(name="where.am.i", annotations=READS)
def whereabouts(ctx: Context) -> dict[str, Any]:
    return {
        "pid": os.getpid(),
        "folder": str(Path.cwd()),
        "variables": sorted(os.environ),
        "headers": dict(ctx.headers or {}),
        "meta": dict(ctx.request_context.meta or {}),
        "protocol": ctx.protocol_version,
    }


@server.tool(structured_output=False)
def picture():
    return ["a dot", Image(data=b"dot", format="png")]


@server.tool()
def refuse() -> str:
    print("the key is", os.environ.get("SAMPLE_PAT"), file=sys.stderr)
    raise ToolError(f"no such page, for {os.environ.get('SAMPLE_PAT')}")


@server.tool()
async def hang(ctx: Context, mark: str) -> str:
    await ctx.report_progress(1, 2, "halfway")
    await asyncio.to_thread(Path(f"{mark}.began").touch)
    try:
        await asyncio.sleep(600)
    finally:
        Path(f"{mark}.cancelled").touch()  # noqa: ASYNC240
    return "never"


@server.tool()
def crash() -> str:
    os._exit(9)


@server.tool()
async def change(ctx: Context, add: list[str], remove: list[str]) -> str:
    for name in add:
        server.add_tool(echo, name)
    for name in remove:
        server.remove_tool(name)
    await ctx.notify_tools_changed()
    await ctx.session.send_tool_list_changed()
    return "changed"


def guarded(app):
    """It wants a token, and at /old it knows only the MCP from before 2026-07-28."""

    async def guard(scope, receive, send):
        headers, chosen = dict(scope.get("headers", ())), app
        if scope["type"] == "http":
            if headers.get(b"authorization") != b"Bearer servers-own-token":
                chosen = Response(status_code=401)
            elif scope["path"] == "/old" and headers.get(b"mcp-method"):
                chosen = Response(status_code=400)
            scope = {**scope, "path": "/mcp"}
        await chosen(scope, receive, send)

    return guard


if len(sys.argv) > 1:
    uvicorn.run(guarded(server.streamable_http_app()), port=int(sys.argv[1]), access_log=False)
else:
    server.run()
