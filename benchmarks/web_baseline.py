"""The peers of the JSON doors: a plain FastAPI service, and a plain server of the MCP SDK's."""

import contextlib
import sys
from collections.abc import AsyncIterator

import uvicorn
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from mcp.server.mcpserver import MCPServer

from benchmarks.services import Count, Text, count

tools = MCPServer("words", log_level="WARNING")
tools.add_tool(count.function, "count")
tools_app = tools.streamable_http_app(stateless_http=True)


@contextlib.asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with tools.session_manager.run():
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/count")
async def count_words(body: Text) -> Count:
    return await count.function(body.text)


@app.post("/stream")
async def stream(body: Text) -> StreamingResponse:
    async def events() -> AsyncIterator[str]:
        yield f"event: result\ndata: {(await count.function(body.text)).model_dump_json()}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")


app.mount("/", tools_app)

if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", access_log=False)
