"""What a JSON Schema says of a value, and whether such a value could ever fit another schema.

A rollout asks whether every value fits. A workflow is wrong only if none can.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jsonschema_rs

from skillway.contract import JsonSchema
from skillway.hints import sketch
from skillway_agents.workflows import paths
from skillway_agents.workflows.paths import MISSING, Path

_KINDS = frozenset({"object", "array", "string", "number", "boolean", "null"})
_MAX_DEPTH = 6  # A schema may refer to itself.


@dataclass(frozen=True)
class Shape:
    node: JsonSchema
    root: JsonSchema  # Which its references point into.

    @classmethod
    def of(cls, schema: JsonSchema) -> "Shape":
        return cls(schema, schema)

    @classmethod
    def exactly(cls, value: Any) -> "Shape":
        return cls.of({"const": value})

    def listed(self) -> "Shape":
        return Shape({"type": "array", "items": self.node}, self.root)

    def __str__(self) -> str:
        if "const" in self.node:
            return json.dumps(self.node["const"], ensure_ascii=False)[:60]
        return sketch(self.node)

    def options(self, depth: int = 0) -> Iterator[JsonSchema]:
        """The members of its unions, with references followed."""
        node = self.node
        members = node.get("anyOf") or node.get("oneOf")
        if "$ref" in node:
            target = paths.get(self.root, tuple(node["$ref"].split("/")[1:]))
            members = [target if node["$ref"].startswith("#/") else {}]
        if not members or "type" in node:
            yield node
        elif depth >= _MAX_DEPTH:
            yield {}
        else:
            for member in members:
                yield from self._part(member).options(depth + 1)

    @property
    def values(self) -> list[Any] | None:
        """All that it can be, if those are few."""
        each = [_values(option) for option in self.options()]
        return None if None in each else [value for some in each for value in some or ()]

    @property
    def fields(self) -> list[str]:
        members = (each.get("properties") or each.get("const") for each in self.options())
        return list({name: None for it in members if isinstance(it, dict) for name in it})

    @property
    def required(self) -> list[str]:
        first, *others = (_required(each) for each in self.options())
        return [name for name in first if all(name in each for each in others)]

    def at(self, path: Path, *, accepting: bool = False) -> "Shape | None":
        """None if nothing can be there.

        A value that is sent has only the fields that its schema lists, if it lists any. One that
        is `accepting` takes any other too, unless it says that it does not.
        """
        if not path:
            return self
        found = [it for each in self.options() for it in _members(each, path[0], accepting)]
        if not found:
            return None
        member = self._part(found[0] if len(found) == 1 else {"anyOf": found})
        return member.at(path[1:], accepting=accepting)

    def may_fit(self, wanted: "Shape", depth: int = 0) -> bool:
        if (values := self.values) is not None:
            return any(map(wanted._accepts, values))
        return depth > _MAX_DEPTH or any(
            self._part(mine)._may_fit_option(wanted._part(theirs), depth + 1)
            for mine in self.options()
            for theirs in wanted.options()
        )

    def _may_fit_option(self, wanted: "Shape", depth: int) -> bool:
        shared = _kinds(self.node) & _kinds(wanted.node)
        if shared not in ({"array"}, {"object"}):
            return bool(shared)
        # Not the empty list, which fits any list and would excuse every mistake.
        keys: list[str | int] = [0] if "array" in shared else [*self.required, *wanted.required]
        pairs = ((self.at((key,)), wanted.at((key,), accepting=True)) for key in keys)
        return all(mine and theirs and mine.may_fit(theirs, depth) for mine, theirs in pairs)

    def _accepts(self, value: Any) -> bool:
        definitions = {key: self.root[key] for key in ("$defs", "definitions") if key in self.root}
        try:
            validator = jsonschema_rs.validator_for(self.node | definitions, offline=True)
        except ValueError:  # It refers to some other part of its root.
            return True
        return validator.is_valid(value)

    def _part(self, node: Any) -> "Shape":
        return Shape(node if isinstance(node, dict) else {}, self.root)


ANYTHING = Shape.of({})
OBJECT = Shape.of({"type": "object"})
LIST = Shape.of({"type": "array"})


def _kinds(node: JsonSchema) -> set[str]:
    kinds = node.get("type", _KINDS)
    listed = [kinds] if isinstance(kinds, str) else kinds
    return {"number" if kind == "integer" else kind for kind in listed}


def _values(node: JsonSchema) -> list[Any] | None:
    if "const" in node:
        return [node["const"]]
    few: dict[str, list[Any]] = {"boolean": [True, False], "null": [None]}
    return node.get("enum") or few.get(str(node.get("type")))


def _required(node: JsonSchema) -> list[str]:
    return list(node["const"] if isinstance(node.get("const"), dict) else node.get("required", ()))


def _members(node: JsonSchema, key: str | int, accepting: bool) -> Iterator[Any]:
    if "const" in node:
        if (value := paths.get(node["const"], (key,))) is not MISSING:
            yield {"const": value}
        return
    kinds, fields = _kinds(node), node.get("properties", {})
    if "array" in kinds and isinstance(key, int):
        yield {} if "prefixItems" in node else node.get("items", {})
    if "object" not in kinds:
        return
    if str(key) in fields:
        yield fields[str(key)]
    elif node.keys() & {"patternProperties", "allOf", "anyOf", "oneOf", "$ref"}:
        yield {}
    elif (rest := node.get("additionalProperties", accepting or not fields)) is not False:
        yield rest
