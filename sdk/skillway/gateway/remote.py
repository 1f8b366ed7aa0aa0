"""A router in another process, for a door that serves many callers with tokens of their own."""

from dataclasses import replace
from typing import Any, cast

import grpc

from skillway.contract import Contract, Effects
from skillway.errors import (
    DeadlineExceeded,
    InvalidInput,
    MeshError,
    OutcomeUnknown,
    Unauthenticated,
)
from skillway.gateway.backend import Request, Response
from skillway.v1 import router_pb2
from skillway.v1.directory_pb2 import ListServicesRequest
from skillway.v1.directory_pb2_grpc import DirectoryStub
from skillway.v1.router_pb2_grpc import RouterStub
from skillway.wire import endpoints, failures
from skillway.wire.link import DEFAULT_MAX_PAYLOAD
from skillway.wire.router_target import MAX_TOKEN_LENGTH, Metadata, RouterTarget

_DIRECTORY_TIMEOUT = 30


class RemoteRouter:
    """The target's own token is for callers who bring none."""

    def __init__(self, target: RouterTarget, max_payload: int = DEFAULT_MAX_PAYLOAD) -> None:
        self.max_payload = max_payload
        self._target = target
        self._channel: grpc.aio.Channel | None = None

    async def close(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            await channel.close(None)

    async def admit(self, authorization: str) -> None:
        if not _fits_metadata(authorization, MAX_TOKEN_LENGTH + len("Bearer ")):
            raise Unauthenticated("The token is not a JWT. Check that all of it was copied.")

    async def invoke(self, request: Request, authorization: str) -> Response:
        try:
            text = request.payload.decode()
        except UnicodeDecodeError:
            raise InvalidInput("The input is not valid JSON, as it is not UTF-8.") from None
        message = router_pb2.InvokeRequest(
            target=request.target,
            input_json=text,
            version=request.version,
            sticky_key=request.sticky_key,
            idempotency_key=request.idempotency_key,
        )
        trace = (("traceparent", request.traceparent), ("tracestate", request.tracestate))
        metadata = await self._credentials(authorization)
        metadata += tuple(each for each in trace if each[1] and _fits_metadata(each[1], 512))
        stub: Any = RouterStub(await self._connect())
        method = stub.InvokeStream if request.emit else stub.Invoke
        call = method(message, metadata=metadata, timeout=request.timeout)
        try:
            if request.emit:
                async for item in call:
                    if item.HasField("event"):
                        await request.emit(item.event.kind, item.event.data_json.encode())
            reply = item.response if request.emit else await call
        except grpc.aio.AioRpcError as error:
            raise _explain(cast(grpc.RpcError, error), request.target) from error
        finally:
            call.cancel()
        elapsed = reply.elapsed.ToNanoseconds() / 1e9
        return Response(
            reply.output_json.encode(), reply.served_by, reply.version, reply.run_id, elapsed
        )

    async def contracts(self, authorization: str) -> list[Contract]:
        metadata, stub = (
            await self._credentials(authorization),
            DirectoryStub(await self._connect()),
        )
        try:
            listing = await stub.ListServices(
                ListServicesRequest(), metadata=metadata, timeout=_DIRECTORY_TIMEOUT
            )
        except grpc.RpcError as error:
            raise self._target.explain(error) from error
        found = (
            replace(Contract.from_proto(version.contract), effects=Effects(version.total_effects))
            for service in listing.services
            for version in service.versions
            if service.may_call and version.stable
        )
        return [contract for contract in found if not contract.passes_through]

    async def _credentials(self, authorization: str) -> Metadata:
        await self.admit(authorization)
        if authorization:
            return (("authorization", authorization),)
        return await self._target.fetch_metadata()

    async def _connect(self) -> grpc.aio.Channel:
        """So that a call which finds no router is known not to have started."""
        target = self._target
        if self._channel is None:
            # Its retries are only of calls that never left, as when it is asked to reconnect.
            options = [("grpc.enable_retries", 1), *endpoints.KEEPALIVE, *endpoints.QUICK_RECONNECT]
            self._channel = endpoints.dial(target.address, target.credentials(), *options)
        if not await endpoints.is_reachable(channel := self._channel):
            raise target.explain(None)
        return channel


def _fits_metadata(text: str, limit: int) -> bool:
    return len(text) <= limit and text.isascii() and text.isprintable()


def _explain(error: grpc.RpcError, target: str) -> MeshError:
    if known := failures.from_status(error):
        return known
    if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
        return DeadlineExceeded("The call ran out of time. Allow it longer.", service=target)
    return OutcomeUnknown(
        f"The router was lost during the call, which may have run: {error.details()}"
    )
