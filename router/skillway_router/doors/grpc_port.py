"""The router's gRPC port: several servers that share it, and keep every other process out."""

import asyncio
import contextlib
import fcntl
import os
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path

import grpc

from skillway.wire import addresses, endpoints
from skillway.wire.tls import Certificates
from skillway_router.config.model import Config

# One grpc.aio server accepts one call for each turn of the loop. Several overlap their accepts,
# so calls from different connections share a message on their way to a service.
SERVERS = 16


@contextlib.contextmanager
def _reserve(host: str, port: int) -> Iterator[int]:
    """Claim a port for servers that share it, which would also let a second router in unnoticed."""
    with contextlib.ExitStack() as held:
        with addresses.listen(host, port) as probe:
            port = probe.getsockname()[1]
            # The kernel shares a port only between the processes of one user.
            name = f"skillway-{os.getuid()}-{probe.getsockname()[0]}-{port}.lock"
            path = Path(tempfile.gettempdir(), name)
            lock = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            held.callback(os.close, lock)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise addresses.port_error(host, port, "another router has it") from None
            held.callback(path.unlink, missing_ok=True)
        yield port


@contextlib.asynccontextmanager
async def bound(
    config: Config,
    certificates: Certificates | None,
    interceptors: Sequence[grpc.aio.ServerInterceptor],
) -> AsyncIterator[tuple[str, list[grpc.aio.Server]]]:
    """The address, and its servers. Connections wait in the kernel until those are started."""
    max_message = endpoints.transport_limit(config.limits.max_payload)
    # A stock client is asked to reconnect, give or take 10%, and its calls may take their time.
    age = ("grpc.max_connection_age_ms", int(1000 * config.rebalance_interval / 1.1))
    servers = [
        endpoints.new_server(
            age,
            *endpoints.ROOMY_METADATA,
            share_port=True,
            max_message=max_message,
            interceptors=interceptors,
        )
        for _ in range(SERVERS)
    ]
    with _reserve(config.host, config.port) as reserved:
        address = addresses.join(config.host, reserved)
        try:
            for server in servers:
                endpoints.add_port(server, address, certificates)
            yield address, servers
        finally:
            await asyncio.gather(*(server.stop(grace=0.5) for server in servers))
