"""Checks JSON against a contract's schema, and says what is wrong in a caller's terms."""

import gc
import json
from collections.abc import Iterator
from typing import Any

import jsonschema_rs
from jsonschema_rs import ValidationError, ValidationErrorKind
from pydantic_core import from_json

from skillway import collector
from skillway.contract import JsonSchema
from skillway.hints import field_path, quoted, suggest

DEFAULT_MAX_NESTING = 64
PARSER_MAX_NESTING = 190  # The parser gives up at 200, and a host may wrap a value once more.

_JSON_TYPES = {
    dict: "an object",
    list: "an array",
    str: "a string",
    bool: "a boolean",
    int: "an integer",
    float: "a number",
    type(None): "null",
}


class Mismatch(ValueError):
    """A payload does not fit. The message is a clause that names the field."""


class TooDeep(Mismatch):
    def __init__(self, max_nesting: int) -> None:
        super().__init__(f"it nests deeper than limits.max_json_nesting ({max_nesting})")


def parse(payload: bytes, max_nesting: int = DEFAULT_MAX_NESTING) -> Any:
    try:
        value = from_json(payload, allow_inf_nan=False)
    except ValueError as error:
        if str(error).startswith("recursion limit"):
            raise TooDeep(max_nesting) from None
        raise Mismatch(f"it is not valid JSON ({error})") from None
    if len(payload) > 2 * max_nesting and _nests_deeper(value, max_nesting):
        raise TooDeep(max_nesting)
    return value


def _nests_deeper(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit):
        # The members of every list and dict on one level, without a Python loop over them.
        if not (level := gc.get_referents(*level)):
            return False
    return any(isinstance(member, list | dict) for member in level)


class Schema:
    """A compiled JSON Schema for an input or an output, both of which are objects."""

    def __init__(self, source: JsonSchema) -> None:
        self._source = source
        try:
            # Offline, or a `$ref` in a contract could make the router read files and URLs.
            # Masked, since a value may be a secret or megabytes long.
            self._validator = jsonschema_rs.validator_for(source, offline=True, mask="the value")
        except ValueError as error:
            raise ValueError(f"its schema is invalid: {str(error).splitlines()[0]}") from error

    def check(self, payload: bytes, max_nesting: int = DEFAULT_MAX_NESTING) -> None:
        """Raise `Mismatch` unless `payload` is JSON that fits."""
        if len(payload) >= collector.LARGE_PAYLOAD and gc.isenabled():
            with collector.paused():  # Until what was parsed has gone again.
                self.check(payload, max_nesting)
            return
        value = parse(payload, max_nesting)
        if type(value) is not dict:
            raise Mismatch(f"it must be a JSON object, not {_JSON_TYPES[type(value)]}")
        try:
            self._validator.validate(value)
        except ValidationError as error:
            raise Mismatch(self._explain(error, value)) from None
        except ValueError as error:
            raise Mismatch(f"it cannot be checked ({error})") from None

    def _explain(self, error: ValidationError, root: dict[str, Any]) -> str:
        path = error.instance_path
        subject = f"field '{field_path(path)}'" if path else "it"
        found = _JSON_TYPES[type(error.instance)]
        match error.kind:
            case ValidationErrorKind.Required(property=name):
                return f"field '{field_path([*path, name])}' is required{self._typo(path, root)}"
            case ValidationErrorKind.AdditionalProperties(unexpected=[name, *_]):
                hint = f". {suggest(name, self._fields)}".rstrip(".") if not path else ""
                return f"there is no field {quoted(field_path([*path, name]))}{hint}"
            case ValidationErrorKind.FalseSchema() if not path and root:
                return f"there is no field {quoted(next(iter(root)))}; it takes none"
            case ValidationErrorKind.Type(types=types):
                return f"{subject} must be of type {' or '.join(types)}, not {found}"
            case ValidationErrorKind.Enum(options=options):
                return f"{subject} must be one of {json.dumps(options, ensure_ascii=False)[:300]}"
            case (
                ValidationErrorKind.AnyOf(context=branches)
                | ValidationErrorKind.OneOfNotValid(context=branches)
            ):
                return self._explain_union([each for each in branches if each], path, root) or (
                    f"{subject} must be of type {' or '.join(_types_of(branches))}, not {found}"
                )
            case _:
                return f"{subject} is wrong: {error.message[:300]}"

    def _explain_union(
        self, branches: list[list[ValidationError]], path: list[str | int], root: dict[str, Any]
    ) -> str | None:
        """The complaint of the member that was most likely meant, if any is of the right type."""
        typed = [each for each in branches if not _is_wrong_type(each[0], path)]
        tags = [[error for error in each if _is_wrong_tag(error, path)] for each in typed]
        if len(typed) > 1 and all(tags):
            known = [_expected(first) for first, *_ in tags]
            field = field_path(tags[0][0].instance_path)
            return f"field '{field}' must be one of {json.dumps(known, ensure_ascii=False)[:300]}"
        ranked = sorted(zip(tags, typed, strict=True), key=lambda pair: tuple(map(len, pair)))
        return self._explain(ranked[0][1][0], root) if ranked else None

    @property
    def _fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = self._source.get("properties", {})
        return fields

    def _typo(self, path: list[str | int], root: dict[str, Any]) -> str:
        """A missing field is often a misspelt one."""
        stray = None if path else next((name for name in root if name not in self._fields), None)
        return "" if stray is None else f", and there is no field {quoted(stray)}"


ANY_OBJECT = Schema({})


def _is_wrong_type(error: ValidationError, path: list[str | int]) -> bool:
    return error.instance_path == path and isinstance(error.kind, ValidationErrorKind.Type)


def _is_wrong_tag(error: ValidationError, path: list[str | int]) -> bool:
    is_constant = isinstance(error.kind, ValidationErrorKind.Constant)
    return is_constant and len(error.instance_path) <= len(path) + 1


def _expected(error: ValidationError) -> Any:
    return getattr(error.kind, "expected_value", None)


def _types_of(branches: list[list[ValidationError]]) -> list[str]:
    return [name for each in branches if each for name in getattr(each[0].kind, "types", ())]


def secret_fields(root: JsonSchema) -> set[str]:
    """The names of the fields, at any depth, that hold a `SecretStr` or are otherwise marked."""

    def is_secret(schema: Any, seen: frozenset[str]) -> bool:
        if isinstance(schema, list):
            return any(is_secret(each, seen) for each in schema)
        if not isinstance(schema, dict):
            return False
        if schema.get("writeOnly") is True or schema.get("format") == "password":
            return True
        # What has fields of its own is judged by them.
        inner = [value for key, value in schema.items() if key not in ("properties", "$defs")]
        if isinstance(ref := schema.get("$ref"), str) and ref not in seen:
            definitions = root.get("$defs") or root.get("definitions") or {}
            inner, seen = [*inner, definitions.get(ref.rpartition("/")[2])], seen | {ref}
        return is_secret(inner, seen)

    return {name for name, field in fields_of(root) if is_secret(field, frozenset())}


def fields_of(schema: Any) -> Iterator[tuple[str, Any]]:
    """The name and schema of every field that a schema declares, at any depth."""
    if isinstance(schema, dict):
        yield from fields.items() if isinstance(fields := schema.get("properties"), dict) else ()
        schema = list(schema.values())
    for part in schema if isinstance(schema, list) else ():
        yield from fields_of(part)
