"""The spans that a collector gets, and that calls go the same way with them as without."""

import secrets
import socket
import subprocess
import sys

import grpc
import pytest
from opentelemetry.sdk.trace import TracerProvider

from skillway import secrets as hidden
from skillway.environment import minimal_environment
from skillway.tracing import exporters_in
from skillway.v1.router_pb2 import InvokeRequest
from skillway.v1.router_pb2_grpc import RouterStub
from support.collector import Collector, outline, traceparent
from support.metrics import Scrape
from support.provider import Provider
from support.shop import Shop
from support.stage import SUPPORT, eventually, failure, nested

PRIVATE = "nobody-may-see-this"


def hop(name, operation, error="", depth=0):
    spans = [f"skillway-router: call {name}", f"skillway-router: attempt {name}"]
    spans.append(f"{name}: {operation} {name}")
    ending = f" ({error})" if error else ""
    return ["  " * (depth + level) + span + ending for level, span in enumerate(spans)]


@pytest.fixture(scope="module")
def collector():
    with Collector().serving() as collector:
        yield collector


@pytest.fixture(scope="module")
def mesh(collector, shared_stage):
    stage, shop = shared_stage, Shop(shared_stage)
    stage.env |= collector.env() | {"OTEL_EXPORTER_OTLP_HEADERS": "x-key=open-sesame"}
    with Provider(lambda _: PRIVATE) as provider:
        services = {"model": provider.service(), "asker": {"run": f"{SUPPORT}/asking.py"}}
        routes = {"shop.Shop": {"backends": {"1.0.0": shop.address}}}
        routes["model"] = {"prices": {"input": 1e5, "output": 2e5}}
        stage.write("skillway.yaml", str({"services": services, "routes": routes}))
        client = stage.dev()
        client.leaf, _ = stage.puppets("leaf", ("boss", {"uses": ["leaf", "asker"]}))
        stage.wait_for(shop)
        client.stage, client.shop, client.stub = stage, shop, RouterStub(stage.channel())
        yield client
    assert PRIVATE.encode() not in collector.received
    assert collector.keys == {"open-sesame"}
    assert "Traceback" not in stage.router.log


@pytest.fixture
def trace_id():
    return secrets.token_hex(16)


def test_an_agent_and_its_model_join_the_callers_trace(mesh, collector, trace_id):
    headers = mesh.call("asker", {"question": PRIVATE}, traceparent=traceparent(trace_id))

    spans = collector.trace(trace_id, 8)

    assert outline(spans) == [
        *hop("asker", "invoke_agent"),
        *hop("model", "serve", depth=3),
        "            model: chat fake",
        "      asker: own work",
    ]
    named = {span.name: span for span in spans}
    assert headers == {"traceparent": f"00-{trace_id}-{named['own work'].id}-01"}
    assert named["chat fake"].attributes.items() >= {
        ("gen_ai.operation.name", "chat"),
        ("gen_ai.provider.name", "llama.cpp"),
        ("gen_ai.usage.input_tokens", 10),
        ("gen_ai.usage.output_tokens", 5),
    }


def test_tokens_and_cost_go_to_the_workflow_the_agent_and_the_model(mesh):
    mesh.call("boss", nested("asker", {"question": "Why?"}))

    scrape = Scrape(mesh.stage)

    tokens = scrape.by("tokens_total", "agent model kind", workflow="boss")
    assert tokens == {"asker model input": 10, "asker model output": 5}
    assert scrape.by("cost_total", "workflow")["boss"] == 2
    services = mesh.stage.router.admin.figures().services
    assert {each.name: each.recent.tokens for each in services}["boss"] == 15


def test_a_run_with_no_callers_trace_is_the_root_of_one_that_has_its_id(mesh, collector):
    error = failure(mesh.call, "boss", nested("leaf", {"do": "NOT_FOUND", "value": PRIVATE}))

    assert outline(collector.trace(error.run_id, 6), root="") == [
        *hop("boss", "invoke_agent", "NOT_FOUND"),
        *hop("leaf", "execute_tool", "NOT_FOUND", depth=3),
    ]


def test_a_python_client_sends_its_current_span(mesh, collector):
    with TracerProvider().get_tracer("caller").start_as_current_span("request") as span:
        failure(mesh.call, PRIVATE)

    context = span.get_span_context()
    spans = collector.trace(f"{context.trace_id:032x}", 1)
    assert outline(spans, f"{context.span_id:016x}") == [
        "skillway-router: call (unknown) (UNKNOWN_SERVICE)"
    ]


def test_a_plain_call_has_the_stock_span_without_its_errors_text(mesh, collector, trace_id):
    request = InvokeRequest(target="leaf", input_json=f'{{"do": "raise", "value": "{PRIVATE}"}}')
    with pytest.raises(grpc.RpcError, match=PRIVATE):
        mesh.stub.Invoke(request, metadata=[("traceparent", traceparent(trace_id))])

    assert outline(collector.trace(trace_id, 4)) == [
        "skillway-router: /skillway.v1.Router/Invoke",
        *hop("leaf", "serve", "SERVICE_FAILED", depth=1),
    ]
    assert PRIVATE.encode() not in collector.received


@pytest.mark.parametrize("is_stream", [False, True])
def test_a_cancelled_call_stops_its_service_and_ends_its_spans(
    mesh, collector, trace_id, is_stream
):
    request = InvokeRequest(target="leaf", input_json=f'{{"do": "hang", "tag": "{trace_id}"}}')
    method = mesh.stub.InvokeStream if is_stream else mesh.stub.Invoke.future
    call = method(request, metadata=[("traceparent", traceparent(trace_id))])
    eventually(lambda: mesh.leaf.journal(tag=trace_id))

    call.cancel()

    eventually(lambda: mesh.leaf.journal("cancelled", trace_id))
    lines = outline(collector.trace(trace_id, 3 if is_stream else 4))
    assert lines[-3:] == hop("leaf", "serve", "CANCELLED", depth=not is_stream)


def test_a_stream_passes_through_and_its_backend_is_told_of_the_attempt(mesh, collector, trace_id):
    calls = mesh.shop.stub(mesh.stage.channel())
    metadata = [("traceparent", traceparent(trace_id))]

    notes = calls.Download(calls.Note(count=3, tag=trace_id), metadata=metadata)

    assert [each.count for each in notes] == [0, 1, 2]
    (attempt,) = (it for it in collector.trace(trace_id, 2) if it.name == "attempt shop.Shop")
    told = [
        text for key, text in mesh.shop.journal(tag=trace_id)[0]["metadata"] if key == "traceparent"
    ]
    assert told == [f"00-{trace_id}-{attempt.id}-01"]


def test_unsampled_runs_replays_and_housekeeping_leave_no_span(mesh, collector, trace_id):
    unsampled = secrets.token_hex(16)
    mesh.call("asker", {"question": "Why?"}, traceparent=traceparent(unsampled, "00"))
    run = mesh.invoke("asker", {"question": "Why?"}, traceparent=traceparent(trace_id))
    mesh.stage.router.runs.replay(run.run_id)

    # Each process sends its spans in order, so all of the earlier ones come before these.
    collector.trace(mesh.invoke("asker", {"question": "Why?"}).run_id, 8)

    assert len(collector.trace(trace_id, 8)) == 8
    assert unsampled not in {each.trace_id for each in collector.spans}
    stock = {each.name for each in collector.spans if each.name.startswith("/")}
    assert stock <= {"/skillway.v1.Router/Invoke"}


def test_the_sampler_decides_for_whole_runs_and_a_shutdown_sends_the_last(collector, stage):
    sampling = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.5"}
    stage.env |= collector.env("grpc") | sampling | {"OTEL_BSP_SCHEDULE_DELAY": "600000"}
    client, leaf = stage.start(), stage.puppet("leaf")
    runs = {client.invoke("leaf").run_id for _ in range(60)}

    for each in leaf, stage.router:
        each.process.terminate()
        assert each.process.wait(20) == 0

    traced = [each.trace_id for each in collector.spans if each.trace_id in runs]
    sampled = [run for run in runs if int(run[16:], 16) < 2**63]
    assert sorted(traced) == sorted(3 * sampled)


def test_a_collector_that_never_answers_holds_up_no_call_and_no_shutdown(stage):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        stage.env |= {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "600000",
            "OTEL_BSP_MAX_QUEUE_SIZE": "8",
            "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "2",
        }
        client, leaf = stage.start(), stage.puppet("leaf")

        assert [client.call("leaf", {"value": n})["value"] for n in range(30)] == [*range(30)]

        for each in leaf, stage.router:
            each.process.terminate()
        assert [each.process.wait(20) for each in (leaf, stage.router)] == [0, 0]


def test_an_exporter_that_is_not_installed_is_logged_and_the_router_serves(stage):
    client = stage.start({"OTEL_TRACES_EXPORTER": "pigeon"})

    assert failure(client.call, "leaf").reason == "UNKNOWN_SERVICE"
    assert "tracing is off: The exporter 'pigeon' is not installed" in stage.router.log


@pytest.mark.parametrize(
    ("environ", "exporters"),
    [
        ({"OTEL_SERVICE_NAME": "mesh"}, []),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "set"}, ["otlp"]),
        ({"OTEL_TRACES_EXPORTER": "console, otlp"}, ["console", "otlp"]),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "set", "OTEL_TRACES_EXPORTER": "none"}, []),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "set", "OTEL_SDK_DISABLED": "TRUE"}, []),
    ],
)
def test_tracing_is_on_only_when_an_exporter_is_set(environ, exporters):
    assert exporters_in(environ) == exporters


def test_with_no_exporter_opentelemetry_is_not_loaded():
    code = "import sys, skillway.host.server, skillway.tracing as it; it.start('leaf', '1')"
    check = f"{code}; sys.exit('opentelemetry' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", check], env={}).returncode == 0


def test_a_collectors_key_is_a_secret_that_only_our_own_children_get(monkeypatch):
    key = "OTEL_EXPORTER_OTLP_HEADERS"
    monkeypatch.setenv(key, "x-key=open-sesame")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "the router's")

    assert hidden.is_secret_name(key)
    assert key in minimal_environment([])
    assert key not in minimal_environment([], traced=False)
    assert "OTEL_SERVICE_NAME" not in minimal_environment([])
