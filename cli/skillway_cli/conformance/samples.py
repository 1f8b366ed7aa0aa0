"""Makes up an input from its schema."""

import json
from typing import Any

from skillway.contract import JsonSchema
from skillway.schema import Schema

_MAX_DEPTH = 8
_MAX_LENGTH = 1000


def sample_input(schema: JsonSchema) -> bytes | None:
    """A small input that fits, or None if the schema is too particular to guess at."""
    try:
        payload = json.dumps(_sample({"type": "object", **schema}, schema, _MAX_DEPTH)).encode()
        Schema(schema).check(payload)
    except (ValueError, LookupError, TypeError):  # An old draft lets a keyword have any shape.
        return None
    return payload


def _sample(node: JsonSchema | bool, root: JsonSchema, depth: int) -> Any:
    if isinstance(node, bool) or not depth:
        return None
    if "const" in node:
        return node["const"]
    if values := node.get("examples") or node.get("enum"):
        return values[0]
    if "default" in node:
        return node["default"]
    if "$ref" in node:
        named = root.get("definitions", {}) | root.get("$defs", {})
        return _sample(named.get(node["$ref"].rpartition("/")[2], True), root, depth - 1)
    if members := node.get("anyOf") or node.get("oneOf"):
        return _sample(members[0], root, depth - 1)
    kind = node.get("type")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            fields = node.get("properties", {})
            required = node.get("required", ())
            return {name: _sample(fields.get(name, True), root, depth - 1) for name in required}
        case "array":
            count = min(int(node.get("minItems", 0)) or 1, node.get("maxItems", 1_000), 3)
            items = node.get("items", True)
            item = _sample(items if isinstance(items, dict) else True, root, depth - 1)
            return [] if item is None else [item] * int(count)
        case "string":
            return "a" * min(int(node.get("minLength", 0)) or 1, _MAX_LENGTH)
        case "integer" | "number":
            return node.get("minimum", node.get("maximum", node.get("exclusiveMinimum", 0) + 1))
        case "boolean":
            return False
    return None
