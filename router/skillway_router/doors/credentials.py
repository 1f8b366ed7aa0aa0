"""Finds out who is behind a gRPC call."""

from typing import Any

from skillway.wire.endpoints import RpcContext
from skillway_router.access.identity import Identity
from skillway_router.access.tokens import Authenticator


def metadata_of(context: RpcContext) -> dict[str, Any]:
    return dict(context.invocation_metadata() or ())


async def identify(context: RpcContext, authenticator: Authenticator) -> Identity:
    return await authenticator.identify(metadata_of(context).get("authorization", ""))
