"""Asks a gRPC server for the descriptors of one of its services."""

from typing import Any

import grpc
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

from skillway.typed import descriptors

# The two have the same messages, and a server may have either.
_METHODS = [
    f"/grpc.reflection.{v}.ServerReflection/ServerReflectionInfo" for v in ("v1", "v1alpha")
]
UNREACHABLE = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
_TIMEOUT = 5
_MOST_FILES = 1000


async def fetch_descriptors(channel: grpc.aio.Channel, service: str) -> bytes:
    """Empty if it will not say. Raises `AioRpcError` if it cannot be reached."""
    for method in _METHODS:
        ask = channel.stream_stream(
            method, ServerReflectionRequest.SerializeToString, ServerReflectionResponse.FromString
        )
        try:
            return await _gather(ask, service)
        except grpc.aio.AioRpcError as error:
            if error.code() in UNREACHABLE:
                raise
    return b""


async def _gather(ask: Any, service: str) -> bytes:
    files: dict[str, FileDescriptorProto] = {}
    requests = [ServerReflectionRequest(file_containing_symbol=service)]
    while requests and len(files) < _MOST_FILES:
        known = len(files)
        async for answer in ask(iter(requests), timeout=_TIMEOUT):
            for packed in answer.file_descriptor_response.file_descriptor_proto:
                file = FileDescriptorProto.FromString(packed)
                file.ClearField("source_code_info")
                files[file.name] = file
        if len(files) == known:
            return b""
        missing = {name for file in files.values() for name in file.dependency} - files.keys()
        requests = [ServerReflectionRequest(file_by_filename=name) for name in sorted(missing)]
    return descriptors.pack(files.values())
