"""gRPC channels and servers, with the options that the mesh depends on."""

from collections.abc import Iterable
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

Options = list[tuple[str, Any]]
RpcContext = grpc.aio.ServicerContext[Any, Any]

_CHANNEL: Options = [
    ("grpc.enable_http_proxy", 0),  # A proxy in the environment is for the way out of the mesh.
    ("grpc.enable_retries", 0),  # Only the router repeats a call, and by its effects.
    # A new channel must dial at once, not inherit the back-off of an old one.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.dns_enable_srv_queries", 0),
    ("grpc.service_config_disable_resolution", 1),
]
_SERVER: Options = [
    # Welcome any client's keepalive, or a long silent call ends in `too_many_pings`.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_ping_strikes", 0),
    # Find peers that vanished, so that their calls are cancelled.
    ("grpc.keepalive_time_ms", 60_000),
    # gRPC sheds its own queue with CANCELLED. Our caps answer a flood, and say why.
    ("grpc.server.max_pending_requests", 1_000_000),
    ("grpc.server.max_pending_requests_hard_limit", 1_000_000),
]
KEEPALIVE: Options = [("grpc.keepalive_time_ms", 10_000), ("grpc.http2.max_pings_without_data", 0)]
UNLIMITED = -1


def transport_limit(max_payload: int) -> int:
    """Well above the payload limit, so that an oversize payload is refused by that limit's name."""
    return min(2 * max_payload + 2**20, 2**31 - 1)


def channel_options(max_message: int = UNLIMITED) -> Options:
    return [*_CHANNEL, ("grpc.max_receive_message_length", max_message)]


def dial(address: str, *extra: tuple[str, Any], max_message: int = UNLIMITED) -> grpc.aio.Channel:
    # The scheme is spelt out so that a host called "unix" stays a host.
    options = [*channel_options(max_message), *extra]
    return grpc.aio.insecure_channel(f"dns:///{address}", options=options)


def new_server(*, share_port: bool = False, max_message: int = UNLIMITED) -> grpc.aio.Server:
    return grpc.aio.server(
        options=[
            *_SERVER,
            ("grpc.so_reuseport", int(share_port)),
            ("grpc.max_receive_message_length", max_message),
        ]
    )


class Health:
    """Standard gRPC health and reflection, for a server as a whole and for its services."""

    def __init__(self, services: Iterable[str]) -> None:
        self._services = list(services)
        self._servicer = health.aio.HealthServicer()

    def add_to(self, server: grpc.aio.Server) -> None:
        from grpc_reflection.v1alpha import reflection  # Clients have no use for it.

        health_pb2_grpc.add_HealthServicer_to_server(self._servicer, server)
        listed = [*self._services, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(listed, server)

    async def report(self, *, serving: bool) -> None:
        statuses = health_pb2.HealthCheckResponse
        for name in ("", *self._services):
            await self._servicer.set(name, statuses.SERVING if serving else statuses.NOT_SERVING)
