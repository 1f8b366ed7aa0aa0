"""The service under test, and how a router would reach it."""

from dataclasses import dataclass
from typing import Any, Self

import grpc

from skillway.errors import SetupError
from skillway.wire import addresses, endpoints, tls
from skillway_router.config.layers import Loaded
from skillway_router.config.model import Limits


@dataclass(frozen=True)
class Subject:
    address: str
    timeout: float  # For each answer.
    limits: Limits
    router_certificate: tls.Certificates | None
    service_certificate: tls.Certificates | None

    @classmethod
    def at(cls, address: str, loaded: Loaded, timeout: float) -> Self:
        try:
            addresses.split(address)
        except ValueError as error:
            raise SetupError(f"--service: {error}.") from None
        router, service = loaded.tls_folder("router"), loaded.tls_folder("service")
        return cls(
            address,
            timeout,
            loaded.config.limits,
            tls.Certificates(router, tls.ROUTER_NAME) if router else None,
            tls.Certificates(service, tls.SERVICE_NAME) if router and service else None,
        )

    def dial_as_router(self) -> Any:
        return self.dial(self.router_certificate.for_channel() if self.router_certificate else None)

    def dial(self, credentials: grpc.ChannelCredentials | None) -> Any:
        return endpoints.dial(
            self.address,
            credentials,
            *([("grpc.ssl_target_name_override", tls.SERVICE_NAME)] if credentials else []),
            max_message=endpoints.transport_limit(self.limits.max_payload),
        )


def status_of(error: grpc.aio.AioRpcError) -> str:
    """A failed call, to go inside a sentence."""
    details = (error.details() or "").strip()
    return error.code().name + (f" ({details[:300]})" if details else "")
