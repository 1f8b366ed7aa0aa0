"""Finds every fault of a contract, where a router stops at the first."""

from collections.abc import Iterator
from dataclasses import dataclass

from skillway.contract import Contract
from skillway.v1 import contract_pb2
from skillway.v1.service_pb2 import DescribeResponse
from skillway_router.fleet.version import Version

_LEAST = contract_pb2.Contract(name="unnamed", version="0.0.0")
_SCHEMA_FIX = "Give a JSON Schema of an object, as JSON text, with no `$ref` to anything outside it"
_FIXES = {
    "input_schema_json": _SCHEMA_FIX,
    "output_schema_json": _SCHEMA_FIX,
    "effects": "Use a value that contract.proto lists",
    "rpc": "Name a unary method that `descriptors` defines, or leave both unset",
}


@dataclass(frozen=True)
class Reading:
    """`contract` has defaults in place of the fields at fault, so that the checks can go on."""

    contract: Contract
    faults: dict[str, str]  # By the field's name.


def read_contract(message: contract_pb2.Contract) -> Reading:
    if not _refusal(message):
        return Reading(Contract.from_proto(message), {})
    faults = {}
    sound: list[str] = []
    # `rpc` goes last, as it means nothing without `descriptors`.
    for field in sorted(message.DESCRIPTOR.fields, key=lambda each: each.name == "rpc"):
        if cause := _refusal(_only(message, [*sound, field.name])):
            fix = f" {_FIXES[field.name]}." if field.name in _FIXES else ""
            faults[field.name] = f"Its `{field.name}` is wrong: {cause}.{fix}"
        else:
            sound.append(field.name)
    return Reading(Contract.from_proto(_only(message, sound)), faults)


def dependency_faults(described: DescribeResponse) -> Iterator[str]:
    if described.contract.uses and not described.serves_link:
        yield (
            "It has `uses`, and nested calls travel only on Service.Link. "
            "Implement that and set `serves_link`, or empty `uses`."
        )
    if described.contract.uses and described.contract.kind != contract_pb2.KIND_AGENT:
        yield "It has `uses`, and a skill calls nothing. Set `kind` to KIND_AGENT."


def _only(message: contract_pb2.Contract, kept: list[str]) -> contract_pb2.Contract:
    part = contract_pb2.Contract()
    part.CopyFrom(message)
    for field in message.DESCRIPTOR.fields:
        if field.name not in kept:
            part.ClearField(field.name)  # type: ignore[arg-type]
    for needed, value in _LEAST.ListFields():
        if needed.name not in kept:
            setattr(part, needed.name, value)
    return part


def _refusal(message: contract_pb2.Contract) -> str | None:
    try:
        contract = Contract.from_proto(message)
        if contract.passes_through:
            return "only a router makes a pass-through. Use KIND_SKILL or KIND_AGENT"
        Version(contract)
        for schema in (contract.input_schema, contract.output_schema):
            types = schema.get("type", "object")
            if "object" not in ([types] if isinstance(types, str) else types):
                return f"its type is {types!r}, and a payload is always an object"
    except (ValueError, RecursionError) as error:
        return str(error)
    return None
