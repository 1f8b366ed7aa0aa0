"""A fake provider of chat completions, over real HTTP on loopback.

    with Provider(lambda body: Say(calls=[call("add", a=1, b=2)])) as provider:
        testing.run(llm_chat, {"messages": [...]}, settings=provider.settings())

A script takes a request's body and returns text, a `Say` or a `Raw`. It runs on the provider's
own event loop, so one that waits must be an `async def`.
"""

import asyncio
import inspect
import itertools
import json
import re
import threading
import traceback
from dataclasses import dataclass, field

import httptools

DONE = b"data: [DONE]\n\n"
HANG_UP = object()  # As a piece of a `Raw`, or in place of a reply: drop the connection.
HOLD = object()  # The same: send nothing more, until the client hangs up.

_ids = itertools.count()


def call(name, arguments=None, /, **fields):
    """A tool call, whose arguments are keywords or else any text."""
    text = json.dumps(fields) if arguments is None else arguments
    function = {"name": name, "arguments": text}
    return {"id": f"call_{next(_ids)}", "type": "function", "function": function}


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


@dataclass
class Raw:
    """A response as it goes out. Its pieces are bytes, `HANG_UP`, `HOLD`, or dicts as events."""

    pieces: object  # Any iterable, also an async one.
    status: int = 200
    content_type: str = "text/event-stream"
    headers: dict = field(default_factory=dict)


def plain(value, status=200, headers=None):
    return Raw([json.dumps(value).encode()], status, "application/json", headers or {})


def refuse(status, message="No.", headers=None, **fields):
    return plain({"error": {"message": message, **fields}}, status, headers)


@dataclass
class Say:
    """A reply, which is streamed word by word if the request asks for a stream."""

    text: str = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    finish_reason: str = ""
    usage: tuple | None = (10, 5)  # Tokens in and out.

    def to(self, body):
        finish_reason = self.finish_reason or ("tool_calls" if self.calls else "stop")
        facts = {"model": body["model"]}
        if self.usage:
            facts["usage"] = {"prompt_tokens": self.usage[0], "completion_tokens": self.usage[1]}
        if not body.get("stream"):
            message = {"role": "assistant", "content": self.text or None}
            message |= {"reasoning_content": self.reasoning, "tool_calls": self.calls}
            return plain(
                {"choices": [{"message": message, "finish_reason": finish_reason}]} | facts
            )
        chunks = [chunk(reasoning_content=word) for word in _words(self.reasoning)]
        chunks += [chunk(content=word) for word in _words(self.text)]
        for index, each in enumerate(self.calls):
            opening = {**each, "index": index, "function": {"name": each["function"]["name"]}}
            rest = {"index": index, "function": {"arguments": each["function"]["arguments"]}}
            chunks += [chunk(tool_calls=[opening]), chunk(tool_calls=[rest])]
        return Raw([*chunks, chunk(finish_reason), {"choices": []} | facts, DONE])


def in_order(*replies):
    """A script that gives these replies in turn, and then the last one for ever."""
    turns = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda body: next(turns)


class Provider:
    """`script` may be replaced at any time. One that raises fails the test when the block ends."""

    def __init__(self, script=lambda body: "Hello."):
        self.script = script
        self.requests = []  # Their bodies.
        self.headers = []  # Of each request, with its `:path`.
        self.connections = 0
        self.abandoned = threading.Event()  # A client has hung up in the middle of a reply.
        self._bugs = []
        self._open = set()

    def settings(self, provider="llama.cpp", **more):
        return {"provider": provider, "base_url": self.url, "model": "fake", **more}

    def service(self, provider="llama.cpp", **more):
        """An entry for a mesh's `services`."""
        return {"run": "skillway_skills.llm_chat", "settings": self.settings(provider, **more)}

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(
            self._loop.create_server(lambda: _Connection(self), "127.0.0.1", 0, backlog=1024)
        )
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        assert not self._bugs, self._bugs[0]

    async def _close(self):
        self._server.close()
        while self._open or len(asyncio.all_tasks()) > 1:
            for connection in self._open:
                connection.transport.abort()
            await asyncio.sleep(0)


class _Connection(asyncio.Protocol):
    def __init__(self, provider):
        self._provider = provider
        self._parser = httptools.HttpRequestParser(self)
        self._reply = None

    def connection_made(self, transport):
        self.transport = transport
        self._provider.connections += 1
        self._provider._open.add(self)

    def connection_lost(self, error):
        self._provider._open.discard(self)
        if self._reply and self._reply.cancel():
            self._provider.abandoned.set()

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_url(self, url):
        self._headers, self._body = {":path": url.decode()}, bytearray()

    def on_header(self, name, value):
        self._headers[name.decode().lower()] = value.decode()

    def on_body(self, data):
        self._body += data

    def on_message_complete(self):
        body = json.loads(self._body)
        self._provider.requests.append(body)
        self._provider.headers.append(self._headers)
        self._reply = asyncio.create_task(self._answer(body))

    async def _answer(self, body):
        try:
            async for data in _response(self._provider.script, body):
                if data is HANG_UP:
                    return self.transport.close()
                if data is HOLD:
                    await asyncio.Future()
                if not self.transport.is_closing():
                    self.transport.write(data)
        except Exception:
            self._provider._bugs.append(traceback.format_exc())
            self.transport.abort()


async def _response(script, body):
    reply = script(body)
    reply = await reply if inspect.isawaitable(reply) else reply
    if reply is HANG_UP or reply is HOLD:
        yield reply
    reply = Say(reply) if isinstance(reply, str) else reply
    reply = reply.to(body) if isinstance(reply, Say) else reply
    headers = {"content-type": reply.content_type, "transfer-encoding": "chunked", **reply.headers}
    lines = [f"HTTP/1.1 {reply.status} Fake", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
    yield "\r\n".join(lines).encode()
    async for piece in reply.pieces if hasattr(reply.pieces, "__aiter__") else _each(reply.pieces):
        data = f"data: {json.dumps(piece)}\n\n".encode() if isinstance(piece, dict) else piece
        yield b"%x\r\n%b\r\n" % (len(data), data) if isinstance(data, bytes) else data
    yield b"0\r\n\r\n"


async def _each(pieces):
    for piece in pieces:
        yield piece


def _words(text):
    return re.findall(r"\S+\s*|\s+", text)
