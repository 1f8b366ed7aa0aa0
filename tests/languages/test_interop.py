"""grpc-go's own interop client and server, with the router between them and without."""

import shutil
import subprocess
from pathlib import Path

import pytest

from support.stage import Process, free_port

# All but those that need cloud credentials or a special balancer.
CASES = [
    "empty_unary",
    "large_unary",
    "client_streaming",
    "server_streaming",
    "ping_pong",
    "empty_stream",
    "timeout_on_sleeping_server",
    "cancel_after_begin",
    "cancel_after_first_response",
    "status_code_and_message",
    "special_status_message",
    "custom_metadata",
    "unimplemented_method",
    "unimplemented_service",
    "rpc_soak",
    "channel_soak",
]

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    if not shutil.which("go"):
        pytest.skip("go is not installed")
    folder = tmp_path_factory.mktemp("interop")
    subprocess.run(
        ["go", "build", "-o", folder, "tool"], cwd=Path(__file__).with_name("interop"), check=True
    )
    return folder


@pytest.fixture(scope="module")
def ports(shared_stage, programs):
    port = free_port()  # The server has no option for its host, but is only called on loopback.
    server = Process(shared_stage, lambda _: [programs / "server", f"--port={port}"])
    server.address = f"127.0.0.1:{port}"
    shared_stage.start(routes={"grpc.testing.TestService": {"backends": server.address}})
    shared_stage.wait_for(server)
    yield {"direct": port, "routed": shared_stage.router.address.rpartition(":")[2]}
    assert "Traceback" not in shared_stage.router.log


@pytest.mark.parametrize("way", ["direct", "routed"])
@pytest.mark.parametrize("case", CASES)
def test_an_interop_case_passes(programs, ports, case, way):
    options = ["--server_host=127.0.0.1", f"--server_port={ports[way]}", f"--test_case={case}"]
    options += [
        "--soak_per_iteration_max_acceptable_latency_ms=20000",
        "--soak_overall_timeout_seconds=60",
    ]

    done = subprocess.run(
        [programs / "client", *options], capture_output=True, text=True, timeout=90
    )

    assert done.returncode == 0, done.stderr
