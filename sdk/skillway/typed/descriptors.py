"""A contract's `descriptors`: a set of files, each after those that it imports."""

import functools
import graphlib
from collections.abc import Iterable

from google.protobuf.descriptor import FileDescriptor, MethodDescriptor, ServiceDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from skillway.hints import quoted, suggest


def pack(files: Iterable[FileDescriptorProto]) -> bytes:
    by_name = {file.name: file for file in sorted(files, key=lambda file: file.name)}
    imports = {name: list(file.dependency) for name, file in by_name.items()}
    order = graphlib.TopologicalSorter(imports).static_order()
    ordered = FileDescriptorSet(file=[by_name[name] for name in order if name in by_name])
    return ordered.SerializeToString(deterministic=True)


def pack_with_imports(file: FileDescriptor) -> bytes:
    files = [file]
    for each in files:
        files += [imported for imported in each.dependencies if imported not in files]
    return pack(FileDescriptorProto.FromString(each.serialized_pb) for each in files)


@functools.lru_cache(maxsize=1024)
def load(packed: bytes) -> DescriptorPool:
    """A pool of its own, since two versions give the same names other meanings."""
    pool = DescriptorPool()
    try:
        for file in FileDescriptorSet.FromString(packed).file:
            pool.Add(file)
    except (DecodeError, TypeError) as error:
        raise ValueError(f"its protobuf descriptors do not load: {error}") from None
    return pool


def find_service(pool: DescriptorPool, name: str) -> ServiceDescriptor:
    try:
        service: ServiceDescriptor = pool.FindServiceByName(name)
    except KeyError:
        raise ValueError(f"no protobuf service is called {quoted(name)}") from None
    return service


def find_unary_method(pool: DescriptorPool, rpc: str) -> MethodDescriptor:
    name, slash, method_name = rpc.partition("/")
    if not slash:
        raise ValueError(f'rpc must be like "package.Service/Method", not {quoted(rpc)}')
    methods = find_service(pool, name).methods_by_name
    if method_name not in methods:
        hint = suggest(method_name, methods).rstrip(".")
        raise ValueError(f"{name} has no method {quoted(method_name)}. {hint}")
    method: MethodDescriptor = methods[method_name]
    if method.client_streaming or method.server_streaming:
        raise ValueError(f"{rpc} streams, and a skill's rpc is unary. Use a pass-through route")
    return method
