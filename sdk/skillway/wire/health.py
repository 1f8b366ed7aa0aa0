"""Standard gRPC health, for a server as a whole and for its services."""

import contextlib
from collections.abc import AsyncIterator, Iterable

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_reflection.v1alpha import reflection

from skillway.wire import addresses, endpoints

# Serving for as long as the event loop turns. Not being ready is no reason to be restarted.
LIVENESS = "liveness"


class Health:
    def __init__(self, services: Iterable[str]) -> None:
        self._services = list(services)
        self.listed = [*self._services, health.SERVICE_NAME, reflection.SERVICE_NAME]
        self._servicer = health.aio.HealthServicer()

    def add_to(self, server: grpc.aio.Server) -> None:
        health_pb2_grpc.add_HealthServicer_to_server(self._servicer, server)

    async def report(self, *, serving: bool) -> None:
        status = HealthCheckResponse.SERVING if serving else HealthCheckResponse.NOT_SERVING
        for name in ("", *self._services):
            await self._servicer.set(name, status)
        await self._servicer.set(LIVENESS, HealthCheckResponse.SERVING)

    @contextlib.asynccontextmanager
    async def on_own_port(self, host: str, port: int | None) -> AsyncIterator[None]:
        """Serve health and nothing else in plaintext, since the kubelet speaks no TLS."""
        await self.report(serving=False)
        if port is None:
            yield
            return
        addresses.listen(host, port, flag="health_port").close()  # For its clear refusals.
        server = endpoints.new_server(max_message=1024)
        health_pb2_grpc.add_HealthServicer_to_server(self._servicer, server)
        server.add_insecure_port(addresses.join(host, port))
        await server.start()
        try:
            yield
        finally:
            await server.stop(grace=None)
