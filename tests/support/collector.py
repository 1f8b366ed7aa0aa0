"""An OTLP receiver on loopback, over HTTP and gRPC."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as pb
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc

from support.stage import eventually

CALLERS_SPAN = "b7ad6b7169203331"


def traceparent(trace_id, flags="01"):
    return f"00-{trace_id}-{CALLERS_SPAN}-{flags}"


@dataclass
class Span:
    service: str
    name: str
    trace_id: str
    id: str
    parent: str
    attributes: dict


def _values(attributes):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in attributes}


class Collector:
    def __init__(self):
        self.spans = []
        self.received = b""
        self.keys = set()  # Each request's `x-key`.

    def Export(self, request, context=None):
        self.received += request.SerializeToString()
        for source in request.resource_spans:
            service = _values(source.resource.attributes)["service.name"]
            for it in (span for scope in source.scope_spans for span in scope.spans):
                ids = it.trace_id.hex(), it.span_id.hex(), it.parent_span_id.hex()
                self.spans.append(Span(service, it.name, *ids, _values(it.attributes)))
        return pb.ExportTraceServiceResponse()

    def trace(self, trace_id, count):
        """Its spans, once that many have come."""

        def spans():
            return [each for each in self.spans if each.trace_id == trace_id]

        eventually(lambda: len(spans()) >= count, 10)
        return spans()

    def env(self, protocol="http/protobuf"):
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self._ports[protocol]}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_BSP_SCHEDULE_DELAY": "20",
        }

    @contextlib.contextmanager
    def serving(self):
        collector, lock = self, threading.Lock()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                with lock:
                    collector.keys.add(self.headers["x-key"])
                    collector.Export(pb.ExportTraceServiceRequest.FromString(body))
                self.send_response_only(200)
                self.end_headers()

        rpc = grpc.server(ThreadPoolExecutor(1))
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(self, rpc)
        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
            threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
            self._ports = {
                "http/protobuf": http.server_port,
                "grpc": rpc.add_insecure_port("127.0.0.1:0"),
            }
            rpc.start()
            try:
                yield self
            finally:
                rpc.stop(0).wait()
                http.shutdown()


def outline(spans, root=CALLERS_SPAN):
    """Every span as a line, indented beneath its parent."""

    def lines(parent, depth):
        for span in sorted((it for it in spans if it.parent == parent), key=lambda it: it.name):
            error = span.attributes.get("error.type")
            yield f"{'  ' * depth}{span.service}: {span.name}{f' ({error})' if error else ''}"
            yield from lines(span.id, depth + 1)

    found = list(lines(root, 0))
    assert len(found) == len(spans), f"a span has no parent: {spans}"
    return found
