"""What a pass-through's descriptors say of its methods."""

import functools
from collections.abc import Iterable, Mapping

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.descriptor_pb2 import MethodOptions

from skillway.contract import Contract, Effects
from skillway.typed import descriptors

_BY_LEVEL = {
    MethodOptions.NO_SIDE_EFFECTS: Effects.READ_ONLY,
    MethodOptions.IDEMPOTENT: Effects.IDEMPOTENT,
}


def described_by(contract: Contract) -> Mapping[str, MethodDescriptor]:
    """Empty for a server with no reflection. Raises `ValueError` if the descriptors are wrong."""
    return _methods(contract.descriptors, contract.name) if contract.descriptors else {}


@functools.lru_cache(maxsize=1024)
def _methods(packed: bytes, name: str) -> Mapping[str, MethodDescriptor]:
    return dict(descriptors.find_service(descriptors.load(packed), name).methods_by_name)


def shape_of(method: MethodDescriptor) -> tuple[bool, bool]:
    return method.client_streaming, method.server_streaming


def claimed_effects(method: MethodDescriptor | None) -> Effects:
    level = method.GetOptions().idempotency_level if method else None
    return _BY_LEVEL.get(level, Effects.SIDE_EFFECTS)  # type: ignore[arg-type]


def strays(stated: Iterable[str], contracts: Iterable[Contract]) -> list[str]:
    """The keys of a route's `effects` that name no method, if the methods are known."""
    known = {name.lower() for each in contracts for name in described_by(each)}
    return [key for key in stated if known and key != "*" and key.lower() not in known]
