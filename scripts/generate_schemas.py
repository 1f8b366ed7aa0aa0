"""Generates `schemas/`, for editors, from the models of our YAML files. `--check` fails if stale.

A schema must accept all that Skillway does, which is more than a model's types say.
"""

import json
import sys
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from skillway.config.heading import TEXT_KEYS, Heading
from skillway.config.section import Name, NotASwitch, Section
from skillway.folders.manifest import Manifest
from skillway_agents.workflows.model import Workflow
from skillway_agents.yaml_agent import AgentSection
from skillway_router.config.model import Config

FOLDER = Path(__file__).parent.parent / "schemas"

_SCALAR = {"type": ["string", "number", "boolean"]}
_SWITCH_WORDS = ("true", "false", "yes", "no", "on", "off", "y", "n", "t", "f", "1", "0")
_SWITCH = {
    "enum": [0, 1, *dict.fromkeys(f(w) for w in _SWITCH_WORDS for f in (str, str.title, str.upper))]
}
_NUMERAL = {"type": "string", "pattern": r"^\s*[+-]?[\d_.]+([eE][+-]?\d+)?\s*$"}

Agents = dict[Name, AgentSection | Workflow]


class AgentsFile(Section):
    """Agents by name."""

    agents: Agents


def _either(*members: JsonSchemaValue) -> JsonSchemaValue:
    return {"anyOf": [each for member in members for each in member.get("anyOf", [member])]}


class _AsWritten(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchemaValue:
        return _either(super().bool_schema(schema), _SWITCH)

    def int_schema(self, schema: core_schema.IntSchema) -> JsonSchemaValue:
        return _either(super().int_schema(schema), _NUMERAL)

    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        return _either(super().float_schema(schema), _NUMERAL)

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        return _either(super().dict_schema(schema), {"type": "null"})

    def function_before_schema(
        self, schema: core_schema.BeforeValidatorFunctionSchema
    ) -> JsonSchemaValue:
        """Such a function takes short forms. Unless it says which, any might be meant."""
        strict = super().function_before_schema(schema)
        inner = schema["schema"]["type"]
        if (
            "json_schema_input_schema" in schema
            or schema["function"]["function"] is NotASwitch.func
        ):
            return strict
        if inner == "model-fields" or "properties" in strict:  # A section's check of its keys.
            return strict
        listed = [{"type": "array", "items": _SCALAR}] if inner in ("dict", "list") else []
        return _either(strict, _SCALAR, *listed)

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        section = super().model_schema(schema)
        fields, model = section["properties"], schema["cls"]
        if issubclass(model, Heading):
            tags = {"type": ["string", "number", "boolean", "array"], "items": _SCALAR}
            fields |= {key: tags if key == "tags" else _SCALAR for key in TEXT_KEYS}
        if issubclass(model, AgentSection):
            fields |= {"skills": fields["uses"], "system_prompt": _SCALAR, "prompt": _SCALAR}
        # A key with nothing after it is a key unset.
        for key in fields.keys() - set(section.get("required", ())):
            fields[key] = _or_nothing(fields[key])
        kind = "object" if "required" in section else ["object", "null"]
        return section | {"type": kind, "additionalProperties": False}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if isinstance(schema.get("default"), BaseModel | tuple | None):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)


def _or_nothing(field: JsonSchemaValue) -> JsonSchemaValue:
    notes = {key: field[key] for key in ("default", "description") if key in field}
    rules = {key: value for key, value in field.items() if key not in notes}
    is_nullable = not rules or {"type": "null"} in rules.get("anyOf", ())
    return field if is_nullable else _either(rules, {"type": "null"}) | notes


def generate() -> dict[str, JsonSchemaValue]:
    project = create_model("Project", __base__=Config, agents=(Agents, Field({})))
    kinds: dict[str, Any] = {
        "skillway": project,
        "agents": AgentsFile | AgentSection,
        "workflow": Workflow,
        "skill": Manifest,
    }
    return {
        name: {"$schema": _AsWritten.schema_dialect}
        | TypeAdapter(kind).json_schema(schema_generator=_AsWritten)
        for name, kind in kinds.items()
    }


def main() -> None:
    for name, schema in generate().items():
        file, text = FOLDER / f"{name}.schema.json", json.dumps(schema, indent=2) + "\n"
        if "--check" not in sys.argv:
            FOLDER.mkdir(exist_ok=True)
            file.write_text(text)
        elif not file.exists() or file.read_text() != text:
            sys.exit(f"schemas/{file.name} is stale. Run `make schemas`.")


if __name__ == "__main__":
    main()
