"""An OpenAPI document, from the contracts that are live."""

import re
from collections.abc import Iterable
from typing import Any

from skillway.calls import MAX_LABEL_LENGTH
from skillway.contract import LONGEST_TIMEOUT, Contract, JsonSchema, record_schema
from skillway.gateway import problems

_SCHEMAS = "#/components/schemas"
_TEXT = {"type": "string"}
_LABEL = {"type": "string", "maxLength": MAX_LABEL_LENGTH}
# Their values are data, in which a key called "$ref" is not a reference.
_DATA_KEYWORDS = ("const", "default", "enum", "examples")
_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")

_FAILURES = {
    "400": "The input does not fit, the call is past a limit, or the service refused it.",
    "401": "The token is missing, expired or not trusted.",
    "403": "The token lacks the scope, or the Host or Origin is foreign.",
    "404": "There is no such service or version, or the service found nothing.",
    "413": "The body is too large.",
    "415": "The body is not application/json.",
    "429": "The rate limit is used up. See Retry-After.",
    "503": "No instance could take the call. See Retry-After.",
    "504": "Time ran out.",
    "default": "Another failure, which `reason` names.",
}
_PARAMETERS = [
    ("version", "query", _LABEL, "Pins the call to one version, with no fallback."),
    ("sticky_key", "query", _LABEL, "Calls with the same key get the same version."),
    (
        "timeout",
        "query",
        {"type": "number", "exclusiveMinimum": 0, "maximum": LONGEST_TIMEOUT},
        "Seconds for the whole run. The route's timeout applies regardless.",
    ),
    ("Idempotency-Key", "header", _LABEL, "Becomes the service's idempotency key."),
]


_USAGE = record_schema(
    **{
        f"{kind}_tokens": {"type": "integer"} for kind in ("input", "output", "cached", "reasoning")
    },
    cost={"type": "number"},
) | {"description": "What models spent in the run, if any was used."}
_PROBLEM = record_schema(
    title=_TEXT,
    status={"type": "integer"},
    detail={**_TEXT, "description": "What happened and what to do."},
    reason={**_TEXT, "description": "A stable name to branch on."},
    service={**_TEXT, "description": "The service at fault."},
    run_id=_TEXT,
    started={"type": "boolean", "description": "False only if no service can have acted."},
)


def document(contracts: Iterable[Contract], base_path: str) -> dict[str, Any]:
    paths, schemas = {}, {"Problem": _PROBLEM}
    for contract in contracts:
        paths[f"/v1/invoke/{contract.name}"] = {"post": _operation(contract)}
        for side, schema in (("Input", contract.input_schema), ("Output", contract.output_schema)):
            schemas |= _components(f"{contract.name}.{side}", schema)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Skillway", "version": "1"},
        "servers": [{"url": base_path or "/"}],
        "security": [{"token": []}, {}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}
            },
        },
    }


def _operation(contract: Contract) -> dict[str, Any]:
    def content(media_type: str, schema: JsonSchema) -> dict[str, Any]:
        return {media_type: {"schema": schema}}

    name = contract.name
    reply = record_schema(
        output={"$ref": f"{_SCHEMAS}/{name}.Output"},
        run_id=_TEXT,
        served_by=_TEXT,
        version=_TEXT,
        elapsed_seconds={"type": "number"},
    )
    reply["properties"]["usage"] = _USAGE
    problem = content(problems.MEDIA_TYPE, {"$ref": f"{_SCHEMAS}/Problem"})
    return {
        "operationId": name,
        "summary": contract.description.partition("\n")[0] or name,
        "description": contract.description,
        "tags": list(contract.tags),
        "x-version": contract.version,
        "x-effects": contract.effects.name,
        "parameters": [
            {"name": parameter, "in": place, "schema": schema, "description": description}
            for parameter, place, schema, description in _PARAMETERS
        ],
        "requestBody": {
            "required": bool(contract.input_schema.get("required")),
            "content": content("application/json", {"$ref": f"{_SCHEMAS}/{name}.Input"}),
        },
        "responses": {
            "200": {
                "description": "The output. With `Accept: text/event-stream`, events come first.",
                "content": content("application/json", reply),
            },
            **{code: {"description": why, "content": problem} for code, why in _FAILURES.items()},
        },
    }


def _components(name: str, schema: JsonSchema) -> dict[str, JsonSchema]:
    """Definitions become components of their own, since few generators follow a deeper pointer."""
    definitions = schema.get("$defs", {})
    moved = {key: f"{name}.{key}" for key in definitions if re.fullmatch(r"[\w.-]+", key, re.ASCII)}

    def target(pointer: str) -> str:
        steps = pointer.removeprefix("#").split("/")
        if steps[1:2] == ["$defs"] and steps[2:] and steps[2] in moved:
            return "/".join([_SCHEMAS, moved[steps[2]], *steps[3:]])
        return "/".join([_SCHEMAS, name, *steps[1:]])

    def rebased(node: Any, key: str = "") -> Any:
        if key in _DATA_KEYWORDS:
            return node
        if isinstance(node, list):
            return [rebased(each) for each in node]
        if isinstance(node, dict):
            are_names = key in _NAMED_SCHEMAS
            inner = "$ref" if key == "mapping" else ""  # A discriminator's.
            return {k: rebased(v, inner or ("" if are_names else k)) for k, v in node.items()}
        is_pointer = key == "$ref" and isinstance(node, str) and (node + "/").startswith("#/")
        return target(node) if is_pointer else node

    root = {key: value for key, value in schema.items() if key not in ("$defs", "$id", "$schema")}
    if kept := {key: value for key, value in definitions.items() if key not in moved}:
        root["$defs"] = kept
    parts = {name: {"type": "object", **root}} | {moved[key]: definitions[key] for key in moved}
    return {component: rebased(part) for component, part in parts.items()}
