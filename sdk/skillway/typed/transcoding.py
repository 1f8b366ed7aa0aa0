"""Derived messages to JSON values and back. Each function raises `ValueError`."""

import math
from typing import Any

from google.protobuf.message import Message
from pydantic_core import from_json, to_json

from skillway.typed.derived import Field, Record


def read(message: Message, record: Record) -> Any:
    value: dict[str, Any] = {}
    for field in record.fields:
        held = getattr(message, field.name)
        is_set = message.HasField(field.name) if field.form == "optional" else len(held) > 0
        if field.key is None:
            return _read_one(held, field) if held else {}
        if not is_set:
            # An empty list cannot be told from none at all, and nor can null.
            if field.is_required and (field.is_nullable or field.form != "optional"):
                value[field.key] = {"repeated": [], "map": {}}.get(field.form)
        elif field.form == "repeated":
            value[field.key] = [_read_one(each, field) for each in held]
        elif field.form == "map":
            value[field.key] = {key: _read_one(held[key], field) for key in sorted(held)}
        else:
            value[field.key] = _read_one(held, field)
    return value


def _read_one(held: Any, field: Field) -> Any:
    if field.type is None:
        try:
            return from_json(held, allow_inf_nan=False)
        except ValueError as error:
            raise ValueError(f"field '{field.name}' must be JSON text ({error})") from None
    if field.type == "double" and not math.isfinite(held):
        raise ValueError(f"field '{field.name}' must be a finite number")
    return read(held, field.type) if isinstance(field.type, Record) else held


def write(value: dict[str, Any], record: Record, message: Message) -> Message:
    message.SetInParent()
    for field in record.fields:
        member = value if field.key is None else value.get(field.key)
        if member is None and (field.type or field.key not in value):  # JSON text can say null.
            continue
        try:
            _write_field(member, field, message)
        except OverflowError:
            raise ValueError(f"field '{field.name}' is too large for {field.type}") from None
    return message


def _write_field(member: Any, field: Field, message: Message) -> None:
    held, kind = getattr(message, field.name), field.type
    if field.form == "optional":
        if isinstance(kind, Record):
            write(member, kind, held)
        else:
            setattr(message, field.name, _plain(member, kind))
    elif field.form == "repeated":
        for each in member:
            if isinstance(kind, Record):
                write(each, kind, held.add())
            else:
                held.append(_plain(each, kind))
    else:
        for key, each in member.items():
            if isinstance(kind, Record):
                write(each, kind, held[key])
            else:
                held[key] = _plain(each, kind)


def _plain(value: Any, kind: str | None) -> Any:
    if kind == "int64":  # In JSON Schema, 1.0 is an integer too.
        if not -(2**63) <= value < 2**63:
            raise OverflowError
        return int(value)
    return to_json(value).decode() if kind is None else float(value) if kind == "double" else value
