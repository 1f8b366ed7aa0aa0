"""The signature of a function that takes a protobuf request, and returns its response."""

import inspect
from collections.abc import Callable
from typing import Any

from google.protobuf import descriptor_pool
from pydantic_core import from_json

from skillway.errors import InvalidInput
from skillway.typed import declared, descriptors


class RpcSignature:
    """Raises `ValueError` for a function that cannot serve `rpc`."""

    def __init__(self, function: Callable[..., Any], rpc: str) -> None:
        try:
            method = descriptors.find_unary_method(descriptor_pool.Default(), rpc)
        except ValueError as error:
            fix = ". Import its _pb2 module first" if "no protobuf service" in str(error) else ""
            raise ValueError(f"{error}{fix}") from None
        parameters = list(inspect.signature(function).parameters)
        self.context_parameter = "ctx" if "ctx" in parameters else None
        if len(others := [name for name in parameters if name != "ctx"]) != 1:
            raise ValueError(f"it must take the request of {rpc}, and may take `ctx`")
        self._request_parameter = others[0]
        self._request, self._response = declared.forms_of(method)
        self.description = inspect.getdoc(function) or ""
        self.input_schema = self._request.schema(is_input=True)
        self.output_schema = self._response.schema(is_input=False)
        self.descriptors = descriptors.pack_with_imports(method.containing_service.file)

    def arguments(self, payload: bytes) -> dict[str, Any]:
        try:
            return {self._request_parameter: self._request.from_json(from_json(payload))}
        except ValueError as error:
            raise InvalidInput(f"The input is wrong: {error}.") from None

    def output(self, value: Any) -> bytes:
        if not isinstance(value, expected := self._response.message_class):
            raise ValueError(f"it is a {type(value).__name__}, not a {expected.__name__}")
        return self._response.to_json(value)
