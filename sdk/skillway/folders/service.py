"""A service whose contract is written out, where a decorator's comes from Python types."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_json

from skillway.contract import Contract
from skillway.errors import InvalidInput
from skillway.folders.fields import defaults_of
from skillway.schema import PARSER_MAX_NESTING, Mismatch, Schema
from skillway.service import Service


class SchemaSignature:
    """Checks inputs and outputs against a contract's schemas, and fills in their defaults."""

    def __init__(self, contract: Contract, context_parameter: str | None) -> None:
        self.context_parameter = context_parameter
        self._input, self._output = Schema(contract.input_schema), Schema(contract.output_schema)
        self._input_defaults = defaults_of(contract.input_schema)
        self._output_defaults = defaults_of(contract.output_schema)
        self._integers = [
            name
            for name, field in contract.input_schema["properties"].items()
            if isinstance(field, dict) and field.get("type") == "integer"
        ]

    def arguments(self, payload: bytes) -> dict[str, Any]:
        """Raises `InvalidInput`, whose message is a clause that names the field."""
        try:
            self._input.check(payload, PARSER_MAX_NESTING)  # The router has applied its own limit.
        except Mismatch as mismatch:
            raise InvalidInput(str(mismatch)) from None
        # Copied, since a call may change a list that it is given.
        arguments: dict[str, Any] = copy.deepcopy(self._input_defaults) | from_json(payload)
        for name in self._integers:
            if isinstance(arguments.get(name), float):  # To JSON Schema, 2.0 is an integer.
                arguments[name] = int(arguments[name])
        return arguments

    def output(self, value: Any) -> bytes:
        """Raises `ValueError` if `value` does not fit."""
        if isinstance(value, dict):
            value = {k: v for k, v in self._output_defaults.items() if v is not None} | value
        try:
            payload = to_json(value)
        except PydanticSerializationError as error:
            raise ValueError(f"it has no JSON form ({error})") from None
        self._output.check(payload, PARSER_MAX_NESTING)
        return payload


class FolderService(Service[..., Any]):
    def __init__(
        self,
        function: Callable[..., Any],
        contract: Contract,
        context_parameter: str | None,
        steps: Mapping[str, Callable[..., Any]],
    ) -> None:
        # Not the base's constructor, whose work is to derive all this from the function.
        self.function = function
        self.contract = contract
        self.signature = SchemaSignature(contract, context_parameter)  # type: ignore[assignment]
        self.is_async = is_async(function)
        self.settings_model = None
        self.steps = dict(steps)


def is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function))))
