"""The peer: a plain grpc.aio service, on uvloop and with typed messages, behind Envoy."""

import contextlib
import json
import socket
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc
import uvloop
from google.protobuf.wrappers_pb2 import Int64Value, StringValue

from skillway.processes import Nursery

COUNT, ECHO = "/bench.Words/Count", "/bench.Words/Echo"
_TYPE = "type.googleapis.com/envoy.extensions."


@contextlib.contextmanager
def running() -> Iterator[str]:
    """Start the service and Envoy, and yield Envoy's address once calls get through."""
    front, back = _free_port(), _free_port()
    with tempfile.TemporaryDirectory() as scratch, Nursery() as nursery:
        config = Path(scratch, "envoy.json")
        config.write_text(json.dumps(_envoy_config(front, back)))
        nursery.spawn([sys.executable, "-m", "benchmarks.baseline", str(back)])
        _wait_for(back)
        envoy = Path(sysconfig.get_path("scripts"), "envoy")
        flags = ["--disable-hot-restart", "--log-level", "error"]
        nursery.spawn([envoy, "-c", config, *flags], stdout=subprocess.DEVNULL)
        _wait_for(front)
        yield f"127.0.0.1:{front}"


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _wait_for(port: int) -> None:
    options = [("grpc.max_reconnect_backoff_ms", 200)]
    with grpc.insecure_channel(f"127.0.0.1:{port}", options) as channel:
        count = channel.unary_unary(COUNT, StringValue.SerializeToString, Int64Value.FromString)
        count(StringValue(), timeout=30, wait_for_ready=True)


def _envoy_config(front: int, back: int) -> dict[str, Any]:
    """One route to one HTTP/2 cluster, with no access log and Envoy's defaults otherwise."""

    def address(port: int) -> dict[str, Any]:
        return {"address": {"socket_address": {"address": "127.0.0.1", "port_value": port}}}

    route = {"match": {"prefix": "/", "grpc": {}}, "route": {"cluster": "words"}}
    manager = {
        "@type": _TYPE + "filters.network.http_connection_manager.v3.HttpConnectionManager",
        "stat_prefix": "front",
        "route_config": {"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": [route]}]},
        "http_filters": [
            {"name": "router", "typed_config": {"@type": _TYPE + "filters.http.router.v3.Router"}}
        ],
    }
    http2 = "upstreams.http.v3.HttpProtocolOptions"
    cluster = {
        "name": "words",
        "load_assignment": {
            "cluster_name": "words",
            "endpoints": [{"lb_endpoints": [{"endpoint": address(back)}]}],
        },
        "typed_extension_protocol_options": {
            f"envoy.extensions.{http2}": {
                "@type": _TYPE + http2,
                "explicit_http_config": {"http2_protocol_options": {}},
            }
        },
    }
    chain = {"filters": [{"name": "http", "typed_config": manager}]}
    listener = {**address(front), "filter_chains": [chain]}
    return {"static_resources": {"listeners": [listener], "clusters": [cluster]}}


async def _serve(port: int) -> None:
    served = 0

    async def count(request: StringValue, _: object) -> Int64Value:
        nonlocal served
        served += 1
        return Int64Value(value=len(request.value.split()) if request.value else served - 1)

    async def echo(request: StringValue, _: object) -> StringValue:
        return StringValue(value=request.value)

    unary = grpc.unary_unary_rpc_method_handler
    methods: dict[str, Any] = {
        "Count": unary(count, StringValue.FromString, Int64Value.SerializeToString),
        "Echo": unary(echo, StringValue.FromString, StringValue.SerializeToString),
    }
    server = grpc.aio.server()
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("bench.Words", methods)])
    server.add_registered_method_handlers("bench.Words", methods)
    server.add_insecure_port(f"127.0.0.1:{port}")
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1])))
