"""Asks a router what it knows."""

from collections.abc import Callable
from typing import Any, TypeVar

import grpc

from skillway.client import no_router, router_address
from skillway.v1 import directory_pb2 as pb
from skillway.v1.directory_pb2_grpc import DirectoryStub
from skillway.wire import endpoints, failures

T = TypeVar("T")


def list_services(address: str | None = None) -> pb.ListServicesResponse:
    return ask(
        address, lambda channel: DirectoryStub(channel).ListServices, pb.ListServicesRequest()
    )


def describe_service(address: str | None, name: str) -> pb.ServiceStatus:
    request = pb.DescribeServiceRequest(name=name)
    return ask(address, lambda channel: DirectoryStub(channel).DescribeService, request)


def ask(
    address: str | None,
    method: "Callable[[grpc.Channel], grpc.UnaryUnaryMultiCallable[Any, T]]",
    request: object,
) -> T:
    """Make one plain call to a router, and raise its failure as a `MeshError`."""
    address = router_address(address)
    with grpc.insecure_channel(f"dns:///{address}", endpoints.channel_options()) as channel:
        try:
            return method(channel)(request, timeout=10)
        except grpc.RpcError as error:
            if not (info := failures.error_info(error)):
                raise no_router(address) from error
            message = error.details() or ""
            raise failures.rebuild(info.reason, error.code(), message, custom=False) from error
