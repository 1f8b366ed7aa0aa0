"""Keeps an instance's lease with a router."""

import asyncio
import contextlib

import grpc
import structlog

from skillway.v1 import registry_pb2 as pb
from skillway.v1.registry_pb2_grpc import RegistryStub
from skillway.wire import endpoints

# Far more often than a lease needs, so that a restarted router finds its services at once.
RENEWAL_INTERVAL = 1.0

log = structlog.get_logger()


async def stay_registered(router: str, address: str) -> None:
    """Register until cancelled, through any absence of the router, and then deregister."""
    reported = None
    try:
        while True:
            async with endpoints.dial(router) as channel:
                with contextlib.suppress(grpc.aio.AioRpcError):
                    while True:
                        request = pb.RegisterRequest(address=address)
                        terms = await RegistryStub(channel).Register(request, timeout=5)
                        if terms.refusal != reported:
                            reported = terms.refusal
                            if terms.refusal:
                                log.error(f"the router refuses this instance: {terms.refusal}")
                            else:
                                log.info("registered", router=router)
                        await asyncio.sleep(
                            min(RENEWAL_INTERVAL, terms.lease.ToSeconds() / 3 or 0.2)
                        )
            if reported != "absent":
                reported = "absent"
                log.warning(f"no router answers at {router}; start one, or check --router")
            await asyncio.sleep(RENEWAL_INTERVAL / 2)
    finally:
        with contextlib.suppress(grpc.aio.AioRpcError):  # Then the lease runs out by itself.
            async with endpoints.dial(router) as channel:
                await RegistryStub(channel).Deregister(
                    pb.DeregisterRequest(address=address), timeout=1
                )
