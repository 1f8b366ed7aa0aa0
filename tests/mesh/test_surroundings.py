"""Keepalives, proxies, taken ports and tracing libraries change nothing."""

import json
import socket

import grpc
import pytest

from skillway.v1 import router_pb2, router_pb2_grpc
from support.stage import eventually, failure, free_port, nested

TRACING = """
from opentelemetry import trace
from opentelemetry.instrumentation import grpc as instrument
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

provider = TracerProvider()
exporter = ConsoleSpanExporter(out=open({spans!r}, "a"), formatter=lambda span: span.name + "\\n")
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
instrument.GrpcAioInstrumentorServer().instrument()
instrument.GrpcAioInstrumentorClient().instrument()
"""


def test_a_long_silent_call_survives_a_client_that_keeps_pinging(stage):
    """Ten times a second, which gRPC's default would punish after the third."""
    stage.start()
    stage.puppet("leaf")
    options = [("grpc.keepalive_time_ms", 100), ("grpc.http2.max_pings_without_data", 0)]

    with grpc.insecure_channel(stage.router.address, options) as channel:
        request = router_pb2.InvokeRequest(target="leaf", input_json='{"sleep": 6}')

        assert router_pb2_grpc.RouterStub(channel).Invoke(request).served_by == "leaf"


def test_proxy_variables_are_ignored_inside_the_mesh(stage):
    dead_end = f"http://127.0.0.1:{free_port()}"
    stage.env |= dict.fromkeys(("grpc_proxy", "https_proxy", "http_proxy"), dead_end)
    stage.env |= dict.fromkeys(("no_proxy", "no_grpc_proxy"), "")
    stage.start()
    stage.puppet("leaf")

    for command in (["call", "leaf"], ["list"]):
        assert stage.run(*command, "--router", stage.router.address).returncode == 0


def test_a_taken_port_is_one_clear_line(stage):
    stage.start()
    stage.write("echo.py", "from skillway import skill\n@skill\ndef echo(): ...")
    port = stage.router.address.rpartition(":")[2]
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as sharer:
        shared = str(sharer.getsockname()[1])
        for arguments, flag in (
            (["router", "--port", port, "--http-port", "0"], "--port"),
            (["router", "--port", shared, "--http-port", "0"], "--port"),
            (["router", "--port", "0", "--http-port", shared], "--http-port"),
            (["serve", "echo.py", "--port", port], "--port"),
        ):
            done = stage.run(*arguments)

            assert done.returncode == 1
            (line,) = done.stderr.splitlines()
            assert "already in use" in line
            assert f"choose another with {flag}" in line


@pytest.mark.parametrize("command", [["router"], ["dev", "echo.py"], ["serve", "echo.py"]])
def test_nothing_listens_beyond_loopback(stage, command):
    stage.write("echo.py", "from skillway import skill\n@skill\ndef echo(): ...")

    done = stage.run(*command, "--host", "0.0.0.0", "--port", "0")

    assert done.returncode == 1
    assert "Refusing to listen on 0.0.0.0: with no authentication" in done.stderr


@pytest.mark.parametrize("tracing", [False, True])
def test_streams_errors_and_cancellation_are_the_same_with_tracing_on(stage, tracing):
    spans = stage.write("spans", "")
    if tracing:
        stage.write("traced/sitecustomize.py", TRACING.format(spans=str(spans)))
        stage.env["PYTHONPATH"] = str(stage.folder / "traced")
    client = stage.start()
    leaf, _ = stage.puppets("leaf", ("boss", {"uses": ["leaf"]}))

    def request(input):
        return router_pb2.InvokeRequest(target="boss", input_json=json.dumps(input))

    with grpc.insecure_channel(stage.router.address) as channel:
        stub = router_pb2_grpc.RouterStub(channel)
        assert len(list(stub.InvokeStream(request({"events": 3})))) == 4
        failed = stub.Invoke.future(request(nested("leaf", {"do": "NOT_FOUND"})))
        assert failed.code() is grpc.StatusCode.NOT_FOUND
        for tag, method in (("unary", stub.Invoke.future), ("stream", stub.InvokeStream)):
            call = method(request(nested("leaf", {"do": "hang", "tag": tag})))
            eventually(lambda tag=tag: leaf.journal(tag=tag))
            call.cancel()
            eventually(lambda tag=tag: leaf.journal("cancelled", tag), 10)
    assert failure(client.call, "leaf", {"do": "hang"}, timeout=0.2).reason == "DEADLINE_EXCEEDED"
    printed = stage.run("call", "leaf", "events:=2", "--stream", "--router", stage.router.address)
    assert (len(printed.stdout.splitlines()), printed.stderr) == (3, "")

    leaf.kill()
    stage.wait_for(leaf, state="unreachable")
    eventually(stage.router.is_idle)
    assert ("/skillway.v1.Router/Invoke\n" in spans.read_text()) == tracing
