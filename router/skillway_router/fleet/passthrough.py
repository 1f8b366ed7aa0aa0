"""An existing gRPC service as an instance. It knows nothing of Skillway."""

import contextlib
from dataclasses import replace
from typing import Any

import grpc
import structlog
from google.protobuf.message import DecodeError
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from skillway.contract import LONGEST_TIMEOUT, Contract
from skillway.errors import InvalidInput, Unavailable
from skillway.wire import endpoints
from skillway.wire.streaming import Emit
from skillway_router.fleet import methods, reflection
from skillway_router.fleet.transports import Output

_NO_CAP = 2**30  # Its streams may last for hours, and it has limits of its own.

log = structlog.get_logger()


async def describe(channel: grpc.aio.Channel, name: str, version: str) -> Contract:
    """Only the caller's deadline, or a timeout on the route, ends one of its calls."""
    bare = Contract(
        name, version, timeout=LONGEST_TIMEOUT, max_concurrency=_NO_CAP, passes_through=True
    )
    try:
        contract = replace(bare, descriptors=await reflection.fetch_descriptors(channel, name))
        methods.described_by(contract)
    except (ValueError, DecodeError) as error:
        log.warning(f"the reflection of {bare.label} is of no use, so it goes unread: {error}")
        return bare
    return contract


async def is_serving(health: Any, name: str, timeout: float) -> bool:
    """By its own health, or else its server's. Any other answer shows at least that it is there."""
    for subject in (name, ""):
        try:
            answer = await health.Check(HealthCheckRequest(service=subject), timeout=timeout)
            return bool(answer.status == HealthCheckResponse.SERVING)
        except grpc.aio.AioRpcError as error:
            if error.code() in reflection.UNREACHABLE:
                raise
            if error.code() is not grpc.StatusCode.NOT_FOUND:
                break
    return True


class PassTransport:
    def __init__(self, channel: grpc.aio.Channel, contract: Contract) -> None:
        self._channel = channel
        self._contract = contract
        self._retired = False

    async def open_channel(self) -> grpc.aio.Channel:
        """This is the one way to know that a call never started."""
        if self._retired or not await endpoints.is_reachable(self._channel):
            raise Unavailable("The connection closed before the call was sent. Try again.")
        return self._channel

    async def call(
        self, payload: bytes, context: dict[str, str], timeout: float, emit: Emit | None, owner: Any
    ) -> Output:
        raise InvalidInput(
            f"'{self._contract.name}' takes no JSON. Call it with its own gRPC stubs."
        )

    async def wait_retired(self) -> None:
        # gRPC reconnects by itself, and the process that answers then may be a different one.
        contract = self._contract
        with contextlib.suppress(grpc.aio.AioRpcError):
            while contract == self._contract:
                await self._channel.wait_for_state_change(grpc.ChannelConnectivity.READY)
                contract = await describe(self._channel, contract.name, contract.version)
        self._retired = True
