"""Installs from a folder of wheels, and runs the assistant, where there is no network.

Both happen in a network namespace that has only loopback. The model's server is outside it, so this
process holds one listening socket inside, and passes what that receives to the model.
"""

import json
import os
import socket
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from support.applications import EXAMPLES, MODEL_URL, copy, serving
from support.stage import eventually

URL = os.environ.get("SKILLWAY_TEST_MODEL_URL", "")

# It keeps the namespace alive until its standard input, a socket, closes.
KEEPER = """
import socket, subprocess

subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
parent, listener = socket.socket(fileno=0), socket.create_server(("127.0.0.1", 0))
socket.send_fds(parent, [b"."], [listener.fileno()])
parent.recv(1)
"""
INSTALL = """
venv/bin/pip install --no-index --find-links wheels "$(echo wheels/skillway-*.whl)[skills]"
"""

pytestmark = [
    pytest.mark.skipif(not URL, reason="set SKILLWAY_TEST_MODEL_URL to a llama.cpp server's /v1"),
    pytest.mark.timeout(900),
]


class ToTheModel(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        reply = httpx.post(f"{URL}/chat/completions", content=body, timeout=300, trust_env=False)
        self.send_response(reply.status_code)
        self.send_header("content-type", reply.headers["content-type"])
        self.end_headers()
        self.wfile.write(reply.content)


@pytest.fixture
def offline():
    """What to put before a command to run it with no network, and the model's URL there."""
    near, far = socket.socketpair()
    command = ["unshare", "--user", "--map-root-user", "--net", sys.executable, "-c", KEEPER]
    with far:
        keeper = subprocess.Popen(command, stdin=far)
    with keeper, near:
        if not (descriptors := socket.recv_fds(near, 1, 1)[1]):
            pytest.skip("it needs `ip`, and leave to make a network namespace")
        server = HTTPServer(("127.0.0.1", 0), ToTheModel, bind_and_activate=False)
        server.socket.close()
        server.socket = socket.socket(fileno=descriptors[0])
        with serving(server) as url:
            enter = ["nsenter", f"--target={keeper.pid}", "--user", "--net"]
            yield [*enter, "--preserve-credentials"], f"{url}/v1"


def test_the_assistant_answers_after_an_install_with_no_network(offline, stage):
    def run(*command):
        done = subprocess.run(command, cwd=stage.folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    inside, model_url = offline
    env, folder = stage.env | {MODEL_URL: model_url}, stage.folder
    copy("assistant", folder / "assistant")
    run("make", "-C", EXAMPLES.parent, "wheels", f"WHEELS={folder / 'wheels'}")
    assert not json.loads(run(*inside, "ip", "-json", "route")), "nothing leads out"

    run(*inside, sys.executable, "-m", "venv", "venv")
    run(*inside, "sh", "-c", INSTALL)
    skillway = [*inside, folder / "venv/bin/skillway"]
    stage.nursery.spawn([*skillway, "dev"], env=env, cwd=folder / "assistant")
    eventually((ready := folder / "assistant/.skillway/router.json").exists, patience=120)
    router = ["--router", json.loads(ready.read_text())["address"]]
    question = "message=How long may I keep a tool?"
    output = json.loads(run(*skillway, "call", "assistant", question, *router))

    assert "14 days" in output["answer"]
    assert output["sources"][0]["path"] == "docs/borrowing.md"
