"""The `skillway.v1.Service` methods of a Python service."""

import os
from collections.abc import AsyncIterator
from typing import Any

from skillway.errors import Forbidden, Unavailable
from skillway.host.runner import Runner
from skillway.v1 import service_pb2 as pb
from skillway.v1.link_pb2 import LinkMessage
from skillway.v1.service_pb2_grpc import ServiceServicer
from skillway.wire import failures
from skillway.wire.endpoints import RpcContext
from skillway.wire.incoming import Incoming
from skillway.wire.sessions import Acceptor, Terms
from skillway.wire.streaming import Emit, events_then_response
from skillway.wire.tls import ROUTER_NAME


class Servicer(ServiceServicer):
    def __init__(self, runner: Runner, *, router_only: bool) -> None:
        self.started = False
        self.links = Acceptor()
        self._runner = runner
        self._router_only = router_only

    @failures.as_status
    async def Describe(
        self, request: pb.DescribeRequest, context: RpcContext
    ) -> pb.DescribeResponse:
        self._check_peer(context)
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
        async for message in self.links.serve(request_iterator, context, self._admit):
            yield message

    async def _admit(self, context: RpcContext) -> Terms:
        self._check_peer(context)
        return Terms(self._serve_frame)

    def _check_peer(self, context: RpcContext) -> None:
        # The same authority vouches for every service, so its signature alone is not enough.
        if self._router_only and ROUTER_NAME.encode() not in (context.peer_identities() or ()):
            raise Forbidden(
                f"A service accepts only the router, whose certificate is for {ROUTER_NAME}. "
                "Call it through the router."
            )

    async def _serve_request(
        self, request: pb.ServiceRequest, context: RpcContext, emit: Emit | None
    ) -> pb.ServiceResponse:
        self._check_peer(context)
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
