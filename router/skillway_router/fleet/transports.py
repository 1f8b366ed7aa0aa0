"""The two ways to send a call to an instance: on a link, or as a plain gRPC call."""

from typing import Any, Protocol, cast

import grpc

from skillway.errors import (
    Blame,
    DeadlineExceeded,
    InvalidOutput,
    MeshError,
    OutcomeUnknown,
    ServiceFailed,
    SkillError,
    Unavailable,
)
from skillway.usage import Usage
from skillway.v1 import service_pb2 as pb
from skillway.v1.service_pb2_grpc import ServiceStub
from skillway.wire import failures
from skillway.wire.link import Link
from skillway.wire.streaming import Emit

CRASH_CODES = {
    grpc.StatusCode.UNKNOWN,
    grpc.StatusCode.INTERNAL,
    grpc.StatusCode.DATA_LOSS,
    grpc.StatusCode.UNIMPLEMENTED,
}


Output = tuple[bytes, bool]  # The JSON, and whether the service flagged it as bad.


class Transport(Protocol):
    async def call(
        self, payload: bytes, context: dict[str, str], timeout: float, emit: Emit | None, owner: Any
    ) -> Output:
        """Return the output or raise a `MeshError`. `owner` is its nested calls' parent.

        Its `report_usage` is told what the call spends.
        """

    async def wait_retired(self) -> None:
        """Return when it can take no more calls. Those that it has may still finish."""


class LinkTransport:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def call(
        self, payload: bytes, context: dict[str, str], timeout: float, emit: Emit | None, owner: Any
    ) -> Output:
        fields = {
            "json": payload,
            "context": context,
            "timeout_seconds": timeout,
            "wants_events": emit is not None,
        }
        with await self._link.start(fields, owner=owner) as call:
            call.on_usage = owner.report_usage
            if emit:
                async for kind, data in call.events():
                    await emit(kind, data)
            output, result = await call.result()
            return output, result.flagged

    async def wait_retired(self) -> None:
        await self._link.retired.wait()


class PlainTransport:
    """For a skill that implements only `Describe`, `Invoke` and health."""

    def __init__(self, channel: grpc.aio.Channel, described: pb.DescribeResponse) -> None:
        self._channel = channel
        self._stub = ServiceStub(channel)
        self._described = described
        self._retired = False

    async def call(
        self, payload: bytes, context: dict[str, str], timeout: float, emit: Emit | None, owner: Any
    ) -> Output:
        if self._retired:
            raise Unavailable("The connection closed before the call was sent. Try again.")
        request = pb.ServiceRequest(input_json=payload.decode(), context=context)  # type: ignore[arg-type]
        # Also as metadata, where another language's tracing library looks for it.
        trace = tuple(
            (key, context[key]) for key in ("traceparent", "tracestate") if context.get(key)
        )
        try:
            if emit and self._described.serves_stream:
                stream = self._stub.InvokeStream(request, timeout=timeout, metadata=trace)
                response = await _relay(stream, emit)
            else:
                response = await self._stub.Invoke(request, timeout=timeout, metadata=trace)
        except grpc.aio.AioRpcError as error:
            raise _from_status(error) from error
        if response.HasField("usage"):
            owner.report_usage(Usage.from_proto(response.usage), False)
        return response.output_json.encode(), response.flagged

    async def wait_retired(self) -> None:
        # gRPC reconnects by itself, and the process that answers then may be a different one.
        try:
            while True:
                await self._channel.wait_for_state_change(grpc.ChannelConnectivity.READY)
                described = await self._stub.Describe(pb.DescribeRequest(), timeout=5)
                if described.contract != self._described.contract:
                    break
        except grpc.aio.AioRpcError:
            pass
        self._retired = True


async def _relay(stream: Any, emit: Emit) -> pb.ServiceResponse:
    try:
        async for message in stream:
            if message.HasField("response"):
                return cast(pb.ServiceResponse, message.response)
            await emit(message.event.kind, message.event.data_json.encode())
    finally:
        stream.cancel()
    raise InvalidOutput("The stream ended without a response.")


def _from_status(error: grpc.aio.AioRpcError) -> MeshError:
    code, message, info = error.code(), error.details() or "", failures.error_info(error)
    if info and info.reason:
        failure = failures.rebuild(info.reason, code, message, custom=True)
        failure.started = info.metadata.get("started") != "false"
        failure.blame = Blame.BACKEND if code in CRASH_CODES else failure.blame
        return failure
    # The service may have said this, or gRPC may have, about a connection that broke mid-call.
    if code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
        return OutcomeUnknown(f"The call ended with {code.name}: {message}")
    if code is grpc.StatusCode.DEADLINE_EXCEEDED:
        return DeadlineExceeded(message)
    return ServiceFailed(message) if code in CRASH_CODES else SkillError(code, message)
