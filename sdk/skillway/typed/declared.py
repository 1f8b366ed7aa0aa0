"""A protobuf method as a contract: its messages as JSON, and the schemas of that JSON."""

from typing import Any

from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor, MethodDescriptor
from google.protobuf.message import Message
from pydantic_core import to_json

from skillway.contract import JsonSchema

_Field = FieldDescriptor
_TEXT = {"type": "string"}
# The standard mapping quotes what a JavaScript number cannot hold.
_LONG = {"type": ["integer", "string"], "pattern": "^-?[0-9]+$"}
_REAL = {"anyOf": [{"type": "number"}, {"enum": ["NaN", "Infinity", "-Infinity"]}]}
_SCALARS: dict[int, JsonSchema] = {
    _Field.CPPTYPE_BOOL: {"type": "boolean"},
    _Field.CPPTYPE_STRING: _TEXT,
    _Field.CPPTYPE_INT32: {"type": "integer", "minimum": -(2**31), "maximum": 2**31 - 1},
    _Field.CPPTYPE_UINT32: {"type": "integer", "minimum": 0, "maximum": 2**32 - 1},
    _Field.CPPTYPE_INT64: _LONG,
    _Field.CPPTYPE_UINT64: {**_LONG, "pattern": "^[0-9]+$", "minimum": 0},
    _Field.CPPTYPE_DOUBLE: _REAL,
    _Field.CPPTYPE_FLOAT: _REAL,
}
_WELL_KNOWN: dict[str, JsonSchema] = {
    "google.protobuf.Timestamp": {**_TEXT, "format": "date-time"},
    "google.protobuf.Duration": _TEXT,
    "google.protobuf.FieldMask": _TEXT,
    "google.protobuf.Struct": {"type": "object"},
    "google.protobuf.Any": {"type": "object"},
    "google.protobuf.ListValue": {"type": "array"},
    "google.protobuf.Value": {},
}


class JsonForm:
    """One message type. Its methods raise `ValueError`."""

    def __init__(self, descriptor: Descriptor) -> None:
        self.message_class = message_factory.GetMessageClass(descriptor)
        self._descriptor = descriptor
        # Such as a StringValue. A payload is always an object, so it goes in a field.
        self._is_bare = _special_schema(descriptor) not in (None, {"type": "object"})

    def to_json(self, message: Message) -> bytes:
        try:
            value = json_format.MessageToDict(
                message,
                always_print_fields_with_no_presence=True,
                preserving_proto_field_name=True,
                descriptor_pool=self._descriptor.file.pool,
                unquote_int64_if_possible=True,
            )
        except (json_format.Error, TypeError) as error:
            raise ValueError(str(error)) from None
        return to_json({"value": value} if self._is_bare else value)

    def from_json(self, value: dict[str, Any], *, lenient: bool = False) -> Message:
        """A `lenient` reading passes over unknown fields, as protobuf itself does."""
        try:
            return json_format.ParseDict(
                value["value"] if self._is_bare else value,
                self.message_class(),
                ignore_unknown_fields=lenient,
                descriptor_pool=self._descriptor.file.pool,
            )
        except (json_format.Error, TypeError, KeyError) as error:
            raise ValueError(str(error).rstrip(".")) from None

    def schema(self, *, is_input: bool) -> JsonSchema:
        schemas = _Schemas(is_input=is_input)
        root = _special_schema(self._descriptor)
        if self._is_bare:
            root = schemas.record({"value": root}) | {"required": ["value"]}
        root = root or schemas.of_fields(self._descriptor)
        return {**root, "$defs": schemas.definitions} if schemas.definitions else root


def forms_of(method: MethodDescriptor) -> tuple[JsonForm, JsonForm]:
    return JsonForm(method.input_type), JsonForm(method.output_type)


def _special_schema(message: Descriptor) -> JsonSchema | None:
    if message.file.name == "google/protobuf/wrappers.proto":
        return _SCALARS[message.fields[0].cpp_type]
    return _WELL_KNOWN.get(message.full_name)


class _Schemas:
    def __init__(self, *, is_input: bool) -> None:
        self.definitions: dict[str, JsonSchema] = {}
        self._is_input = is_input

    def record(self, fields: dict[str, Any]) -> JsonSchema:
        closed = {"additionalProperties": False} if self._is_input else {}
        return {"type": "object", "properties": fields, **closed}

    def of_fields(self, message: Descriptor) -> JsonSchema:
        schema = self.record({field.name: self._of_field(field) for field in message.fields})
        always = [field.name for field in message.fields if not field.has_presence]
        return schema if self._is_input else schema | {"required": always}

    def _of_field(self, field: FieldDescriptor) -> JsonSchema:
        if field.message_type and field.message_type.GetOptions().map_entry:
            values = self._of_value(field.message_type.fields_by_name["value"])
            return {"type": "object", "additionalProperties": values}
        one = self._of_value(field)
        return {"type": "array", "items": one} if field.is_repeated else one

    def _of_value(self, field: FieldDescriptor) -> JsonSchema:
        if enum := field.enum_type:
            if enum.full_name == "google.protobuf.NullValue":
                return {"type": "null"}
            # A number is a value that only a newer version has a name for.
            return {"anyOf": [{"enum": [each.name for each in enum.values]}, {"type": "integer"}]}
        if not (message := field.message_type):
            encoding = {"contentEncoding": "base64"} if field.type == _Field.TYPE_BYTES else {}
            return _SCALARS[field.cpp_type] | encoding
        if (special := _special_schema(message)) is not None:
            return special
        if message.full_name not in self.definitions:
            self.definitions[message.full_name] = {}  # It may hold itself.
            self.definitions[message.full_name] = self.of_fields(message)
        return {"$ref": f"#/$defs/{message.full_name}"}
