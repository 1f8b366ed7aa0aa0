"""The keys with which any file that describes a service begins."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from skillway.config.fields import object_schema
from skillway.config.place import Place
from skillway.config.section import Name, OneOrMore, Positive, Section
from skillway.contract import JsonSchema, full_version
from skillway.durations import Duration

TEXT_KEYS = ("name", "description", "version", "tags")  # So that 1.10 is not read as 1.1.


class Heading(Section):
    name: Name | None = None
    description: str = ""
    version: Annotated[str, AfterValidator(full_version)] = "0.1.0"
    tags: OneOrMore[str] = Field(default_factory=list)
    timeout: Duration | None = None
    max_concurrency: Annotated[Positive, Field(le=2**31)] | None = None
    inputs: Any = None
    outputs: Any = None

    def input_schema(self, place: Place) -> JsonSchema:
        """Closed to other fields, unless it says otherwise."""
        schema = object_schema(self.inputs, place / "inputs")
        return schema | {"additionalProperties": schema.get("additionalProperties", False)}
