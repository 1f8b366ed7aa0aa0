"""What a gRPC call says in its metadata: who is behind it, and its options."""

from typing import Any

from skillway.gateway.backend import Request
from skillway.wire.endpoints import RpcContext
from skillway_router.access.identity import Identity
from skillway_router.access.tokens import Authenticator

PREFIX = "skillway-"


def metadata_of(context: RpcContext) -> dict[str, Any]:
    return dict(context.invocation_metadata() or ())


async def identify(context: RpcContext, authenticator: Authenticator) -> Identity:
    return await authenticator.identify(metadata_of(context).get("authorization", ""))


def request_for(target: str, metadata: dict[str, Any], context: RpcContext) -> Request:
    """For a door whose messages have no room for options. Its payload is still to be set."""
    return Request(
        target,
        b"{}",
        metadata.get(f"{PREFIX}version", ""),
        metadata.get(f"{PREFIX}sticky-key", ""),
        context.time_remaining(),
        None,
        metadata.get(f"{PREFIX}idempotency-key", ""),
        metadata.get("traceparent", ""),
        metadata.get("tracestate", ""),
    )
