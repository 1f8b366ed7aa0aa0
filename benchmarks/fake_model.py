"""A model that answers at once: with a call of the first tool, and then from its result."""

import sys
from typing import Any

import uvicorn
from pydantic_core import from_json, to_json
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

GREETING = "Hello."
_HEAD = {"id": "chatcmpl-1", "created": 0, "model": "fake"}
_USAGE = {"prompt_tokens": 50, "completion_tokens": 10, "total_tokens": 60}


def _message(body: dict[str, Any]) -> dict[str, Any]:
    last = body["messages"][-1]
    if last["role"] == "tool":
        return {"content": f"It has {from_json(last['content'])['words']} words."}
    if last["content"] == GREETING:
        return {"content": GREETING}
    arguments = to_json({"text": last["content"]}).decode()
    function = {"name": body["tools"][0]["function"]["name"], "arguments": arguments}
    return {"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]}


def _response(body: dict[str, Any]) -> Response:
    message = {"role": "assistant", "content": None, **_message(body)}
    ending = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
    if not body.get("stream"):
        reply = {"choices": [ending | {"message": message}], "usage": _USAGE}
        return Response(to_json(_HEAD | reply), media_type="application/json")
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": message}]},
        {"choices": [ending | {"delta": {}}]},
        {"choices": [], "usage": _USAGE},
    ]
    events = [*(to_json(_HEAD | each) for each in chunks), b"[DONE]"]
    content = b"".join(b"data: %b\n\n" % each for each in events)
    return Response(content, media_type="text/event-stream")


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    await _response(from_json(await Request(scope, receive).body()))(scope, receive, send)


if __name__ == "__main__":
    uvicorn.run(
        app,
        port=int(sys.argv[1]),
        lifespan="off",
        log_level="warning",
        access_log=False,
        timeout_keep_alive=600,
    )
