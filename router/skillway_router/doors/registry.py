"""`skillway.v1.Registry`, where instances announce themselves."""

from skillway.errors import InvalidInput
from skillway.v1 import registry_pb2 as pb
from skillway.v1.registry_pb2_grpc import RegistryServicer
from skillway.wire import addresses, failures
from skillway.wire.endpoints import RpcContext
from skillway_router.config.live import LiveConfig
from skillway_router.discovery.leases import Leases
from skillway_router.fleet.fleet import Fleet


class RegistryDoor(RegistryServicer):
    def __init__(self, leases: Leases, fleet: Fleet, live: LiveConfig) -> None:
        self._leases = leases
        self._fleet = fleet
        self._live = live

    @failures.as_status
    async def Register(
        self, request: pb.RegisterRequest, context: RpcContext
    ) -> pb.RegisterResponse:
        seconds = self._live.config.discovery.lease
        _check_address(request.address)
        self._leases.renew(request.address, seconds)
        contact = self._fleet.contacts.get(request.address)
        response = pb.RegisterResponse(refusal=contact and contact.refusal)  # type: ignore[arg-type]
        response.lease.FromNanoseconds(int(seconds * 1e9))
        return response

    async def Deregister(
        self, request: pb.DeregisterRequest, context: RpcContext
    ) -> pb.DeregisterResponse:
        self._leases.end(request.address)
        return pb.DeregisterResponse()


def _check_address(address: str) -> None:
    try:
        host, _ = addresses.split(address)
    except ValueError as error:
        raise InvalidInput(f"{error}.") from None
    if not addresses.is_loopback(host):
        raise InvalidInput(
            f"With no authentication, only a loopback address may register, and {host} is not one. "
            "List it under discovery.addresses instead."
        )
