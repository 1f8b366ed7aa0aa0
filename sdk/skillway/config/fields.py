"""Turns the fields under `inputs:` or `outputs:` into a JSON Schema."""

import json
from typing import Any

from pydantic import TypeAdapter, ValidationError

from skillway.config.place import Place
from skillway.config.type_names import any_of, schema_of_type
from skillway.contract import JsonSchema
from skillway.hints import ANNOTATIONS, suggest
from skillway.schema import Mismatch, Schema

_ONE_SCHEMA = {"items", "contains", "additionalProperties", "propertyNames", "contentSchema"}
_ONE_SCHEMA |= {"not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties"}
_LISTED_SCHEMAS = {"anyOf", "oneOf", "allOf", "prefixItems"}
_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_KEYWORDS = {*ANNOTATIONS, *_ONE_SCHEMA, *_LISTED_SCHEMAS, *_NAMED_SCHEMAS}
_KEYWORDS |= {"type", "enum", "const", "format", "pattern", "required", "optional", "multipleOf"}
_KEYWORDS |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "uniqueItems"}
_KEYWORDS |= {"minLength", "maxLength", "minItems", "maxItems", "minContains", "maxContains"}
_KEYWORDS |= {"minProperties", "maxProperties", "dependentRequired", "$ref", "$id", "$anchor"}
_KEYWORDS |= {"contentEncoding", "contentMediaType", "secret"}

_SWITCH = TypeAdapter(bool)  # Which also takes `yes` and `no`.


def object_schema(written: Any, place: Place) -> JsonSchema:
    """From a mapping of fields, or from the whole JSON Schema of an object."""
    written = {} if written is None else written
    if not isinstance(written, dict):
        raise place.fault("expected a line for each field, such as `text: string`, with no dashes")
    if written.get("type") == "object" and isinstance(written.get("properties"), dict):
        schema, place = _keywords(written, place), place / "properties"
    else:
        schema = {"type": "object", **_properties(written, place, required=True)}
    _check(schema, place)
    return schema


def _properties(fields: dict[str, Any], place: Place, *, required: bool) -> JsonSchema:
    properties = {name: _schema(field, place / name) for name, field in fields.items()}
    needed = [name for name, field in fields.items() if _is_required(field, place / name, required)]
    return {"properties": properties, **({"required": needed} if needed else {})}


def _is_required(field: Any, place: Place, unless_said: bool) -> bool:
    if not isinstance(field, dict):
        return unless_said
    for key in ("required", "optional"):
        if key in field and not _lists_members(key, field[key]):
            required = _switch(field[key], place / key) == (key == "required")
            if required and "default" in field:
                raise (place / key).fault("a required field never uses its default. Remove one")
            return required
    return unless_said and "default" not in field


def _switch(value: Any, place: Place) -> bool:
    try:
        return _SWITCH.validate_python(value)
    except ValidationError:
        raise place.fault("it must be true or false") from None


def _lists_members(key: str, value: Any) -> bool:
    """JSON Schema's own `required`, which is about an object's members and not the field."""
    return key == "required" and isinstance(value, list)


def _schema(written: Any, place: Place) -> Any:
    match written:
        case None:
            return {}
        case bool():
            return written
        case str():
            return _type(written, place)
        case [item]:
            return {"type": "array", "items": _schema(item, place / 0)}
        case dict():
            return _keywords(written, place)
    raise place.fault("expected a type such as `string`, or keys such as `type:` and `enum:`")


def _type(written: Any, place: Place) -> JsonSchema:
    try:
        if isinstance(written, list) and written:
            return any_of([schema_of_type(str(each)) for each in written])
        return schema_of_type(str(written))
    except ValueError as error:
        raise place.fault(str(error)) from None


def _keywords(written: dict[str, Any], place: Place) -> JsonSchema:
    schema = _type(written["type"], place / "type") if "type" in written else {}
    for key, value in written.items():
        # JSON Schema ignores unknown keys, which would turn a typo into a limit that is not there.
        if key not in _KEYWORDS and not key.startswith("x-"):
            in_braces = (place / key).line == place.line
            hint = _key_hint(key, cut_short=in_braces and value is None)
            raise (place / key).fault(f"there is no such key. {hint}")
        if key == "properties" and isinstance(value, dict):
            members = _properties(value, place / key, required=False)
            _require(schema, members.pop("required", []))
            schema |= members
        elif _lists_members(key, value):
            _require(schema, value)
        elif key in _NAMED_SCHEMAS and isinstance(value, dict):
            schema[key] = {name: _schema(each, place / key / name) for name, each in value.items()}
        elif key in _LISTED_SCHEMAS and isinstance(value, list):
            schema[key] = [_schema(each, place / key / n) for n, each in enumerate(value)]
        elif key in _ONE_SCHEMA:
            schema[key] = _schema(value, place / key)
        elif key == "secret":
            schema["writeOnly"] = _switch(value, place / key)
        elif key not in ("type", "required", "optional"):
            schema[key] = _json_value(value, place / key)
    return schema


def _require(schema: JsonSchema, names: list[Any]) -> None:
    if names:
        schema["required"] = list(dict.fromkeys([*schema.get("required", ()), *map(str, names)]))


def _key_hint(key: str, *, cut_short: bool) -> str:
    if ":" in key:
        return "Put a space after the colon."
    if cut_short:
        return "Inside braces, a comma ends a value: put quotes around text that has one."
    return suggest(key, (name for name in _KEYWORDS if not name.startswith("$")))


def json_value(value: Any) -> Any:
    """Raises `ValueError` for what YAML has and JSON lacks, such as `.inf`."""
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (ValueError, TypeError):
        raise ValueError("JSON has no such value") from None


def _json_value(value: Any, place: Place) -> Any:
    try:
        return json_value(value)
    except ValueError as error:
        raise place.fault(str(error)) from None


def _check(schema: JsonSchema, place: Place) -> None:
    fields = schema["properties"]
    definitions: JsonSchema = {
        key: schema[key] for key in ("$defs", "definitions") if key in schema
    }
    if problem := _invalidity(schema):
        for name, field in fields.items():
            if _invalidity({**definitions, "properties": {name: field}}):
                raise (place / name).fault(problem)
        raise place.fault(problem)
    each_alone = Schema({**definitions, "properties": fields})
    for name, default in defaults_of(schema).items():
        try:
            if default is not None:  # As in Python, where None stands in for any type.
                each_alone.check(json.dumps({name: default}).encode())
        except Mismatch as mismatch:
            raise (place / name / "default").fault(f"it does not fit: {mismatch}") from None


def _invalidity(schema: JsonSchema) -> str | None:
    try:
        Schema(schema)
    except ValueError as error:
        return str(error)
    return None


def defaults_of(schema: JsonSchema) -> dict[str, Any]:
    fields = schema["properties"].items()
    return {name: f["default"] for name, f in fields if isinstance(f, dict) and "default" in f}
