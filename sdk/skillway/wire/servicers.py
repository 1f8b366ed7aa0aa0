"""Adds a servicer to a server. The generated way would call a malformed request our own crash."""

from collections.abc import AsyncIterator
from typing import Any

import grpc
from google.protobuf.descriptor import FileDescriptor, MethodDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from skillway.errors import InvalidInput
from skillway.wire import failures
from skillway.wire.endpoints import RpcContext


def add_servicer(server: grpc.aio.Server, servicer: object, file: FileDescriptor) -> None:
    (service,) = file.services_by_name.values()
    handlers = {each.name: _handler(getattr(servicer, each.name), each) for each in service.methods}
    generic = grpc.method_handlers_generic_handler(service.full_name, handlers)
    server.add_generic_rpc_handlers([generic])


def _handler(serve: Any, method: MethodDescriptor) -> Any:
    parse = GetMessageClass(method.input_type).FromString
    serialize = GetMessageClass(method.output_type).SerializeToString

    def read(message: bytes, context: RpcContext) -> Any:
        try:
            return parse(message)
        except DecodeError:
            problem = f"The request is not a {method.input_type.full_name}. Check your stubs."
            failures.set_status(context, InvalidInput(problem))
            return None

    async def unary(message: bytes, context: RpcContext) -> Any:
        request = read(message, context)
        return None if request is None else await serve(request, context)

    async def stream(message: bytes, context: RpcContext) -> AsyncIterator[Any]:
        if (request := read(message, context)) is not None:
            async for response in serve(request, context):
                yield response

    if method.client_streaming:
        return grpc.stream_stream_rpc_method_handler(serve, parse, serialize)
    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(stream, None, serialize)
    return grpc.unary_unary_rpc_method_handler(unary, None, serialize)
