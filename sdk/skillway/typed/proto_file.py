"""A derived shape as a `.proto` file, and as the descriptor that protoc would make of that."""

import textwrap
from collections.abc import Iterator

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
)

from skillway.typed.derived import Field, Record, Shape, package_of

_Proto = FieldDescriptorProto
_EVENT = Record("Event", [Field("kind", "kind", 1, "string"), Field("data", "data_json", 2, None)])


def file_name(shape: Shape) -> str:
    return package_of(shape.contract.name).replace(".", "/") + ".proto"


def _records(shape: Shape) -> list[Record]:
    event = Field("event", "event", 1, _EVENT, comment="Any number of these come first.")
    output = Field("output", "output", 2, shape.output, comment="In the last message only.")
    return [*shape.records, _EVENT, Record("StreamItem", [event, output])]


def text_of(shape: Shape) -> str:
    return "\n".join(_lines(shape)) + "\n"


def _lines(shape: Shape) -> Iterator[str]:
    package, _, service = shape.service.rpartition(".")
    yield f"// From `skillway proto`, for {shape.contract.label}. Call it on the router's port."
    yield from ('syntax = "proto3";', "", f"package {package};", "")
    yield from _comment(shape.contract.description, "")
    yield f"service {service} {{"
    yield "  rpc Call(Input) returns (Output);"
    yield "  rpc Stream(Input) returns (stream StreamItem);"
    yield "}"
    for record in _records(shape):
        yield from ("", f"message {record.name} {{")
        for field in record.fields:
            yield from _comment(field.comment + ("" if field.type else " As JSON text."), "  ")
            kind = field.type.name if isinstance(field.type, Record) else field.type or "string"
            kind = f"map<string, {kind}>" if field.form == "map" else f"{field.form} {kind}"
            yield f"  {kind} {field.name} = {field.number};"
        yield "}"


def _comment(text: str, indent: str) -> list[str]:
    words = "".join(each if each.isprintable() else " " for each in text).split()
    prefix = f"{indent}// "
    return textwrap.wrap(" ".join(words), 100, initial_indent=prefix, subsequent_indent=prefix)


def descriptor_of(shape: Shape) -> FileDescriptorProto:
    package, _, name = shape.service.rpartition(".")
    file = FileDescriptorProto(name=file_name(shape), package=package, syntax="proto3")
    methods, request = file.service.add(name=name).method, f".{package}.Input"
    methods.add(name="Call", input_type=request, output_type=f".{package}.Output")
    items = f".{package}.StreamItem"
    methods.add(name="Stream", input_type=request, output_type=items, server_streaming=True)
    for record in _records(shape):
        message = file.message_type.add(name=record.name)
        for field in record.fields:
            _add_field(message, field, package)
    return file


def _add_field(message: DescriptorProto, field: Field, package: str) -> None:
    def add(to: DescriptorProto, name: str, number: int, kind: str | Record | None) -> _Proto:
        added = to.field.add(name=name, number=number, label=_Proto.LABEL_OPTIONAL)
        if isinstance(kind, Record):
            added.type, added.type_name = _Proto.TYPE_MESSAGE, f".{package}.{kind.name}"
        else:
            added.type = _Proto.Type.Value(f"TYPE_{(kind or 'string').upper()}")
        return added

    kind = field.type
    if field.form == "map":
        title = "".join(word[:1].upper() + word[1:] for word in field.name.split("_"))
        entry = message.nested_type.add(name=f"{title}Entry", options={"map_entry": True})
        add(entry, "key", 1, "string")
        add(entry, "value", 2, kind)
        kind = Record(f"{message.name}.{entry.name}")
    added = add(message, field.name, field.number, kind)
    if field.form == "optional":
        added.proto3_optional, added.oneof_index = True, len(message.oneof_decl)
        message.oneof_decl.add(name=f"_{field.name}")
    else:
        added.label = _Proto.LABEL_REPEATED
