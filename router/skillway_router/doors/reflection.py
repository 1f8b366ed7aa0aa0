"""gRPC reflection: the router's own services, and the typed ones that the caller may call."""

import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from google.protobuf import descriptor_pool
from google.protobuf.descriptor import ServiceDescriptor
from grpc_reflection.v1alpha import reflection
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionServicer

from skillway.errors import MeshError
from skillway.typed import descriptors
from skillway.wire import failures
from skillway.wire.endpoints import RpcContext
from skillway_router.access.identity import CALL, Identity
from skillway_router.access.tokens import Authenticator
from skillway_router.doors.metadata import identify, metadata_of
from skillway_router.fleet.catalog import Catalog


class ReflectionDoor(ServerReflectionServicer):
    def __init__(self, own: Sequence[str], catalog: Catalog, authenticator: Authenticator) -> None:
        self._own = own
        self._catalog = catalog
        self._authenticator = authenticator

    async def ServerReflectionInfo(
        self, request_iterator: Any, context: RpcContext
    ) -> AsyncIterator[Any]:
        services: list[ServiceDescriptor] = []
        try:
            if "authorization" in metadata_of(context) or not self._authenticator.enabled:
                services = list(self._services(await identify(context, self._authenticator)))
        except MeshError as error:
            failures.set_status(context, error)
            return
        names = {*self._own, *(service.full_name for service in services)}
        pools = _Pools([descriptor_pool.Default(), *(each.file.pool for each in services)])
        servicer: Any = reflection.aio.ReflectionServicer(names, pools)
        async for response in servicer.ServerReflectionInfo(request_iterator, context):
            yield response

    def _services(self, identity: Identity) -> Iterator[ServiceDescriptor]:
        for name in self._catalog.services:
            version = self._catalog.stable(name)
            with contextlib.suppress(ValueError):  # It has no typed form.
                if not identity.may(CALL, name):
                    continue
                if version.contract.passes_through:
                    pool = descriptors.load(version.contract.descriptors)
                    yield descriptors.find_service(pool, name)
                else:
                    yield version.interface.method.containing_service


class _Pools:
    """Looks a name up in each pool in turn."""

    def __init__(self, pools: Sequence[Any]) -> None:
        self._pools = pools

    def __getattr__(self, method: str) -> Any:
        def find(*arguments: Any) -> Any:
            for pool in self._pools:
                with contextlib.suppress(KeyError):
                    return getattr(pool, method)(*arguments)
            raise KeyError(arguments)

        return find
