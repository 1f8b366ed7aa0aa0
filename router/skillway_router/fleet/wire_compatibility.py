"""Whether stubs that were generated for one contract still work with another."""

from collections.abc import Iterator
from typing import Any, Literal

from google.protobuf.descriptor import Descriptor, FieldDescriptor, MethodDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto

from skillway.contract import Contract
from skillway.typed.interface import interface_of
from skillway_router.fleet import methods
from skillway_router.fleet.compatibility import Break

Side = Literal["input", "output"]


def wire_breaks(old: Contract, new: Contract) -> list[Break]:
    if old.passes_through != new.passes_through:
        return [Break("input", "", "is for a pass-through in only one of them")]
    if old.passes_through:
        return list(_service_breaks(old, new))
    if old.name != new.name:  # A fallback, whose answer goes out in the other's form.
        return []
    if old.rpc != new.rpc:
        return [Break("input", "", f"has the rpc '{new.rpc}', and typed callers use '{old.rpc}'")]
    try:
        before, after = interface_of(old).method, interface_of(new).method
    except ValueError:
        return []
    # In a derived message, a field's name says whether it holds JSON text.
    return list(_message_breaks(before, after, "", by_name=not old.rpc))


def _service_breaks(old: Contract, new: Contract) -> Iterator[Break]:
    if not (old.descriptors and new.descriptors):
        yield Break("input", "", "is unknown, as the server has no gRPC reflection", certain=False)
    for name in methods.described_by(old):
        yield from method_breaks(old, new, name)


def method_breaks(old: Contract, new: Contract, name: str) -> Iterator[Break]:
    """For one method of a pass-through, as far as both have descriptors."""
    if not (method := methods.described_by(old).get(name)) or not new.descriptors:
        return
    if not (heir := methods.described_by(new).get(name)):
        yield Break("input", "", f"has no method {name}")
    elif methods.shape_of(method) != methods.shape_of(heir):
        yield Break("input", "", f"of {name} streams differently")
    elif old.name == new.name and methods.claimed_effects(heir) > methods.claimed_effects(method):
        yield Break("effects", "", f"of {name} are less safe, by its idempotency_level")
    else:
        yield from _message_breaks(method, heir, f"{name}.", by_name=False)


def _message_breaks(
    old: MethodDescriptor, new: MethodDescriptor, prefix: str, *, by_name: bool
) -> Iterator[Break]:
    pending: list[tuple[Side, str, Descriptor, Descriptor]] = [
        ("input", prefix, old.input_type, new.input_type),
        ("output", prefix, old.output_type, new.output_type),
    ]
    seen = set()
    for side, path, before, after in pending:
        for field in before.fields:
            here, heir = path + field.name, after.fields_by_number.get(field.number)
            if not heir or after.fields_by_name.get(field.name, heir).number != field.number:
                yield Break(side, here, f"no longer has the protobuf number {field.number}")
            elif _type(field) != _type(heir) or (by_name and field.name != heir.name):
                was, now = (f"{_type(each)} {each.name}" for each in (field, heir))
                yield Break(side, here, f"is `{now}` in protobuf, and typed callers have `{was}`")
            elif moved := _moved_value(field, heir):
                yield Break(side, here, f"has another number, or none, for {moved}")
            elif field.message_type and heir.message_type:
                pair = side, field.message_type.full_name, heir.message_type.full_name
                if pair not in seen:
                    seen.add(pair)
                    pending.append((side, f"{here}.", field.message_type, heir.message_type))


def _moved_value(old: FieldDescriptor, new: FieldDescriptor) -> str | None:
    """An enum's value may be renamed, but not removed or renumbered."""
    if before := old.enum_type:
        after: Any = new.enum_type
        for value in before.values:
            heir = after.values_by_name.get(value.name) or after.values_by_number.get(value.number)
            if not heir or heir.number != value.number:
                return str(value.name)
    return None


def _type(field: FieldDescriptor) -> str:
    name: str = FieldDescriptorProto.Type.Name(field.type)  # type: ignore[arg-type]
    return ("repeated " if field.is_repeated else "") + name.removeprefix("TYPE_").lower()
