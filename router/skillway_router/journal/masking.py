"""Keeps a run's secrets out of its views: in their own fields, and wherever they were copied."""

import contextlib
import json
from collections.abc import Iterable
from typing import Any

from pydantic_core import from_json, to_json

from skillway import secrets
from skillway.secrets import MASK
from skillway.v1.runs_pb2 import CallRecord

_SHORTEST_COPY = 4  # A shorter secret is hidden only where it is a whole value.


class Mask:
    def __init__(self, records: Iterable[CallRecord] = ()) -> None:
        self._names: set[str] = set()
        self._values: set[str] = set()
        records = list(records)
        self._names.update(*(record.secret_fields for record in records))
        for record in records:
            self.learn(record.input_json, record.output_json)

    def learn(self, *payloads: str, names: Iterable[str] = ()) -> None:
        self._names.update(names)
        for payload in payloads:
            if self._names or secrets.may_name_secret(payload):
                with contextlib.suppress(ValueError):
                    self._collect(from_json(payload), is_secret=False)

    def text(self, text: str) -> str:
        for value in sorted(self._values, key=len, reverse=True):
            if len(value) >= _SHORTEST_COPY:
                text = text.replace(value, MASK)
        return secrets.redact(text)

    def json(self, payload: str) -> str:
        """For a payload that it has learnt from."""
        if not (payload and (self._names or self._values)):
            return secrets.redact(payload)
        try:
            return to_json(self._masked(from_json(payload))).decode()
        except ValueError:  # An input that was refused, and whose fields cannot be told apart.
            return json.dumps(MASK)

    def _is_secret(self, name: str) -> bool:
        return name in self._names or secrets.is_surely_secret(name)

    def _collect(self, value: Any, *, is_secret: bool) -> None:
        if isinstance(value, dict):
            for name, member in value.items():
                self._collect(member, is_secret=is_secret or self._is_secret(name))
        elif isinstance(value, list):
            for member in value:
                self._collect(member, is_secret=is_secret)
        elif is_secret and value not in (None, "") and not isinstance(value, bool):
            # Also as it is spelt in JSON, which a prompt or a tool call may hold as text.
            spellings = (json.dumps(str(value), ensure_ascii=it)[1:-1] for it in (True, False))
            self._values |= {str(value), *spellings}

    def _masked(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                self.text(name): MASK if self._is_secret(name) else self._masked(member)
                for name, member in value.items()
            }
        if isinstance(value, list):
            return [self._masked(member) for member in value]
        if isinstance(value, str):
            return MASK if value in self._values else self.text(value)
        return MASK if len(str(value)) >= _SHORTEST_COPY and str(value) in self._values else value
