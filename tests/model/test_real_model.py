"""Agents on a real model, at the llama.cpp server that SKILLWAY_TEST_MODEL_URL names.

The prompts are ones that a model as small as SmolLM2-360M gets right at temperature 0.
"""

import contextlib
import json
import os
import socket
import threading
from urllib.parse import urlsplit

import pytest

from support.stage import failure

URL = os.environ.get("SKILLWAY_TEST_MODEL_URL", "")
QUESTION = {"message": "What is the weather in Paris?"}
TOOL = '''
from skillway import Effects, skill

@skill(effects=Effects.READ_ONLY)
async def get_weather(city: str) -> str:
    """Get the current weather in a city"""
    return "18 C, sunny" if city == "Paris" else "No such city"
'''
AGENT = """
agents:
  forecaster: {model: first, uses: [get_weather], memory: false, temperature: 0, max_turns: 3}
"""

pytestmark = [
    pytest.mark.skipif(not URL, reason="set SKILLWAY_TEST_MODEL_URL to a llama.cpp server's /v1"),
    pytest.mark.timeout(600),
]


class Relay:
    """Passes TCP on to the model, so that one server can be two providers, of which one dies."""

    def __init__(self):
        self.dies_at = b""
        model = urlsplit(URL)
        self._model = model.hostname, model.port or 80
        self._sockets = [listener := socket.create_server(("127.0.0.1", 0))]
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}{model.path}"
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def close(self):
        for each in self._sockets:
            with each, contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self._sockets = []

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                pair = listener.accept()[0], socket.create_connection(self._model)
                self._sockets += pair
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(2**16):
                if self.dies_at and self.dies_at in data:
                    self.close()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def relay():
    with contextlib.closing(Relay()) as relay:
        yield relay


@pytest.fixture
def mesh(stage, relay):
    def model(url, **more):
        settings = {"provider": "llama.cpp", "base_url": url, **more}
        return {"run": "skillway_skills.llm_chat", "settings": settings}

    services = {
        "first": model(relay.url),
        "second": model(URL, stream=False),
        "get_weather": {"run": str(stage.write("weather.py", TOOL))},
        "forecaster": {"run": str(stage.write("agents.yaml", AGENT))},
    }
    config = {"services": services, "routes": {"first": {"fallback": ["second"]}}}
    stage.write("skillway.yaml", json.dumps(config))
    return stage.dev()


def test_an_agent_calls_a_tool_and_answers_from_its_result(mesh):
    reply = mesh.invoke("forecaster", QUESTION)

    assert "18" in reply.output["answer"]
    assert "unfinished" not in reply.output
    assert reply.usage.input_tokens > reply.usage.cached_tokens > 0
    assert reply.usage.output_tokens > 0


def test_the_same_is_streamed(mesh):
    with mesh.stream("forecaster", QUESTION) as stream:
        tool_call, result, *pieces = stream

    assert (tool_call.kind, tool_call.data["arguments"]) == ("tool_call", {"city": "Paris"})
    assert (result.kind, result.data["ok"]) == ("tool_result", True)
    assert len(pieces) > 1
    assert "".join(each.data for each in pieces) == stream.reply.output["answer"]
    assert "18" in stream.reply.output["answer"]


def test_when_the_first_provider_dies_in_a_run_the_second_takes_over(mesh, relay):
    hello = {"messages": [{"role": "user", "content": "Say hello."}], "max_tokens": 2}
    assert mesh.invoke("first", hello).served_by == "first"
    relay.dies_at = b"18 C, sunny"  # The request that brings the tool's result.

    assert "18" in mesh.call("forecaster", QUESTION)["answer"]
    assert mesh.invoke("first", hello).served_by == "second"


@pytest.mark.parametrize("model", ["first", "second"], ids=["streamed", "whole"])
def test_an_overflow_is_recognised(mesh, model):
    error = failure(mesh.call, model, {"messages": [{"role": "user", "content": "word " * 50_000}]})

    assert (error.reason, error.service) == ("CONTEXT_OVERFLOW", model)
