"""Keeps an instance's lease with a router."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

import grpc
import structlog

from skillway.errors import SkillwayError
from skillway.v1 import registry_pb2 as pb
from skillway.v1.registry_pb2_grpc import RegistryStub
from skillway.wire import endpoints
from skillway.wire.router_target import RouterTarget

# Far more often than a lease needs, so that a restarted router finds its services at once.
RENEWAL_INTERVAL = 1.0

log = structlog.get_logger()


async def stay_registered(router: RouterTarget, address: str) -> None:
    """Register until cancelled, through any absence of the router, and then deregister."""
    request, reported = pb.RegisterRequest(address=address), None

    def report(trouble: str) -> None:
        nonlocal reported
        if trouble != reported:
            reported = trouble
            if trouble:
                log.error(f"not registered: {trouble}")
            else:
                log.info("registered", router=router.address)

    try:
        while True:
            try:
                async with _registry(router) as registry:
                    while True:
                        metadata = router.metadata()
                        terms = await registry.Register(request, timeout=5, metadata=metadata)
                        report(
                            terms.refusal and f"the router refuses this instance: {terms.refusal}"
                        )
                        await asyncio.sleep(
                            min(RENEWAL_INTERVAL, terms.lease.ToSeconds() / 3 or 0.2)
                        )
            except SkillwayError as error:
                report(str(error))
            await asyncio.sleep(RENEWAL_INTERVAL / 2)
    finally:
        with contextlib.suppress(SkillwayError):  # Then the lease runs out by itself.
            async with _registry(router) as registry:
                farewell = pb.DeregisterRequest(address=address)
                await registry.Deregister(farewell, timeout=1, metadata=router.metadata())


@contextlib.asynccontextmanager
async def _registry(router: RouterTarget) -> AsyncIterator[Any]:
    async with endpoints.dial(router.address, router.credentials()) as channel:
        try:
            yield RegistryStub(channel)
        except grpc.RpcError as error:
            raise router.explain(error) from error
