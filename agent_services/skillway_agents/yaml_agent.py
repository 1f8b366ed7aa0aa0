"""Makes a service of a model loop that YAML describes."""

from typing import Any

from pydantic_core import to_json

from skillway import Context, Contract, Effects
from skillway.config.fields import object_schema
from skillway.config.heading import Heading
from skillway.config.place import Place
from skillway.config.policy import Policy
from skillway.config.section import Name
from skillway.contract import CONVERSATION, DEFAULT_MAX_CONCURRENCY, IN_DOUBT, MEMORY, JsonSchema
from skillway.declared import DeclaredService
from skillway_agents.loop import ModelLoop
from skillway_agents.loop.options import LoopOptions
from skillway_agents.loop.prompts import Prompt

_MESSAGE = {"message": {"type": "string", "description": "What you want of it."}}
_CONVERSATION = {
    "type": ["string", "null"],
    "maxLength": 1024,
    "description": "An id of your choice. Calls with the same one share their history.",
}
_ANSWER = {
    "type": "object",
    "properties": {
        "answer": {"type": "string"},
        "unfinished": {"type": "boolean", "description": "True if it stopped before the end."},
        "reason": {"type": "string", "description": "Why it is unfinished."},
        IN_DOUBT: {
            "type": "array",
            "items": {"type": "string"},
            "description": "Tools that may or may not have had their effect.",
        },
    },
    "required": ["answer"],
}


class AgentSection(LoopOptions, Policy, Heading):
    """An agent whose tools are other services."""

    memory: Name | None = MEMORY


def make_agent(values: Any, place: Place, default_name: str) -> DeclaredService:
    """Raises `SetupError`."""
    section = place.checked(AgentSection, values)
    if section.inputs is None:
        section = section.model_copy(update={"inputs": _MESSAGE})
    input_schema = _input_schema(section, place)
    fields = [name for name in input_schema["properties"] if name != CONVERSATION]
    output = None if section.outputs is None else object_schema(section.outputs, place / "outputs")
    for key in ("system_prompt", "prompt"):
        try:
            Prompt(getattr(section, key)).check_variables(fields)
        except ValueError as error:
            raise (place / key).fault(str(error)) from None
    loop = ModelLoop(**section.model_dump(include=set(LoopOptions.model_fields)), output=output)

    async def run(ctx: Context, input: dict[str, Any]) -> dict[str, Any]:
        conversation = input.pop(CONVERSATION, None)
        is_plain = input.keys() == {"message"} and isinstance(input["message"], str)
        message = input["message"] if is_plain else to_json(input).decode()
        values = dict.fromkeys(fields) | input
        return (await loop.run(ctx, message, conversation=conversation, values=values)).output

    try:
        contract = Contract(
            name=section.name or default_name,
            version=section.version,
            description=section.description.strip(),
            tags=tuple(section.tags),
            is_agent=True,
            input_schema=input_schema,
            output_schema=output or _ANSWER,
            uses=tuple(loop.services),
            effects=Effects.READ_ONLY,
            timeout=section.timeout,
            max_concurrency=section.max_concurrency or DEFAULT_MAX_CONCURRENCY,
            policy=section.for_contract(),
        )
    except ValueError as error:
        raise place.fault(f"it needs a `name`: {error}") from None
    return DeclaredService.of(contract, run)


def _input_schema(section: AgentSection, place: Place) -> JsonSchema:
    schema = section.input_schema(place)
    if CONVERSATION in schema["properties"]:
        raise (place / "inputs" / CONVERSATION).fault("this name is taken, for the agent's memory")
    if section.memory:
        schema["properties"][CONVERSATION] = _CONVERSATION
    return schema
