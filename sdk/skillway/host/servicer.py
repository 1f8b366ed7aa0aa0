"""The `skillway.v1.Service` methods of a Python service."""

import os
from collections.abc import AsyncIterator
from typing import Any

from skillway.errors import Unavailable
from skillway.host.runner import Runner
from skillway.v1 import service_pb2 as pb
from skillway.v1.link_pb2 import LinkMessage
from skillway.v1.service_pb2_grpc import ServiceServicer
from skillway.wire import failures
from skillway.wire.endpoints import RpcContext
from skillway.wire.incoming import Incoming
from skillway.wire.sessions import Acceptor
from skillway.wire.streaming import Emit, events_then_response


class Servicer(ServiceServicer):
    def __init__(self, runner: Runner) -> None:
        self.started = False
        self.links = Acceptor(self._serve_frame)
        self._runner = runner

    async def Describe(
        self, request: pb.DescribeRequest, context: RpcContext
    ) -> pb.DescribeResponse:
        runner = self._runner
        return pb.DescribeResponse(
            contract=runner.contract.to_proto(),
            serves_link=True,
            serves_stream=True,
            report=pb.InstanceReport(
                pid=os.getpid(),
                in_flight=runner.gate.load,
                metrics=runner.resources.metrics.snapshot(),
            ),
        )

    @failures.as_status
    async def Invoke(self, request: pb.ServiceRequest, context: RpcContext) -> pb.ServiceResponse:
        return await self._serve_request(request, context, None)

    async def InvokeStream(
        self, request: pb.ServiceRequest, context: RpcContext
    ) -> AsyncIterator[pb.ServiceStreamResponse]:
        async for message in events_then_response(
            context,
            pb.ServiceStreamResponse,
            lambda emit: self._serve_request(request, context, emit),
        ):
            yield message

    async def Link(
        self, request_iterator: AsyncIterator[LinkMessage], context: RpcContext
    ) -> AsyncIterator[LinkMessage]:
        async for message in self.links.serve(request_iterator, context):
            yield message

    async def _serve_request(
        self, request: pb.ServiceRequest, context: RpcContext, emit: Emit | None
    ) -> pb.ServiceResponse:
        if not self.started or self.links.draining:
            raise self._not_serving()
        payload = request.input_json.encode() or b"{}"
        output, flagged = await self._runner.run(
            payload, request.context, context.time_remaining(), emit
        )
        return pb.ServiceResponse(output_json=output.decode(), flagged=flagged)

    async def _serve_frame(self, call: Incoming) -> dict[str, Any]:
        if not self.started:
            raise self._not_serving()
        return await self._runner.serve(call)

    def _not_serving(self) -> Unavailable:
        name = self._runner.contract.name
        return Unavailable(f"'{name}' is starting or shutting down. Try again.", service=name)
