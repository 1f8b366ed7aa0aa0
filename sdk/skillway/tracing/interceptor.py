"""The stock gRPC instrumentation, kept to what it does well: serving unary calls.

It takes every streaming handler for a generator that runs to its end, which one that is cancelled
does not. As a client, it never ends the span of a cancelled call, and takes `cancel` from a stream.
"""

from typing import Any

import grpc
from opentelemetry.instrumentation.grpc import aio_server_interceptor
from opentelemetry.trace import TracerProvider

_HOUSEKEEPING = "/grpc.health.", "/grpc.reflection.", "/skillway.v1."
_CALLS = "/skillway.v1.Router/Invoke", "/skillway.v1.Service/Invoke"


class _Discreet:
    """The instrumentation's context, less its copy of an error's text."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self.set_details = context.__wrapped__.set_details

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


class UnaryCalls(grpc.aio.ServerInterceptor):
    def __init__(self, provider: TracerProvider) -> None:
        self._stock = aio_server_interceptor(provider)  # type: ignore[no-untyped-call]

    async def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        handler, method = await continuation(handler_call_details), handler_call_details.method
        is_call = method in _CALLS or not method.startswith(_HOUSEKEEPING)
        if not (is_call and handler and handler.unary_unary):
            return handler

        async def serve(request: Any, context: Any) -> Any:
            return await handler.unary_unary(request, _Discreet(context))

        async def find(_: object) -> Any:
            return handler._replace(unary_unary=serve)

        return await self._stock.intercept_service(find, handler_call_details)
