"""Spells out a schema's `$ref`s, for a server that drops them."""

from typing import Any

from skillway.contract import JsonSchema

_MOST_EXPANSIONS = 500  # Definitions that each use the next one twice double at every step.


def inlined(schema: JsonSchema) -> Any:
    """Where a definition holds itself, the inner one keeps only its type."""
    sections = ("$defs", "definitions")
    definitions = {
        f"#/{section}/{name}": definition
        for section in sections
        if isinstance(schema.get(section), dict)
        for name, definition in schema[section].items()
    }
    expansions = 0

    def expand(node: Any, within: tuple[str, ...]) -> Any:
        nonlocal expansions
        if isinstance(node, list):
            return [expand(each, within) for each in node]
        if not isinstance(node, dict):
            return node
        fields = {key: expand(value, within) for key, value in node.items()}
        if not isinstance(target := definitions.get(ref := str(fields.get("$ref"))), dict):
            return fields
        del fields["$ref"]
        expansions += 1
        if ref in within or len(within) > 16 or expansions > _MOST_EXPANSIONS:
            return {"type": target.get("type", "object")} | fields
        return expand(target, (*within, ref)) | fields

    return expand({key: value for key, value in schema.items() if key not in sections}, ())
