"""Writes a YAML agent from a description, checks it and tries it. The model writes only data."""

import io
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field
from ruamel.yaml import YAML

from skillway import Context, Effects, agent
from skillway.config.place import Place
from skillway.config.section import Name, OneOrMore
from skillway.contract import JsonSchema, record_schema
from skillway_agents.loop import ModelLoop, prompts
from skillway_agents.yaml_agent import make_agent

_DESIGN = (
    "Design an AI agent for the user's description. Give it a short snake_case name, a one-line "
    "description, a system prompt that tells it how to work, and a message to try it with. In "
    "`uses`, list only the tools that it needs, from these:\n{{ tools }}"
)


class Settings(BaseModel):
    model: Name
    allowed: OneOrMore[Name] = []


class Made(BaseModel):
    """A new agent.

    Attributes:
        yaml: Save it as a file, for `skillway dev` or `serve`.
        message: What it was tried with.
        output: What it returned.
    """

    name: str
    yaml: str
    message: str
    output: dict[str, Any]


@agent(
    version="1.0.0",
    uses=lambda settings: list(dict.fromkeys([settings.model, *settings.allowed])),
    effects=Effects.READ_ONLY,
    settings=Settings,
)
async def agent_factory(
    ctx: Context, description: Annotated[str, Field(max_length=20_000)], message: str = ""
) -> Made:
    """Write an agent from a description in plain words, run it once, and return it as YAML.

    Args:
        description: What the agent is for.
        message: What to try it with. Its tools really run. By default the model makes one up,
            and then the trial has only the tools that are READ_ONLY.
    """
    model, contracts = ctx.settings.model, await ctx.contracts(*ctx.settings.allowed)
    designer = ModelLoop(
        model=model, system_prompt=_DESIGN, output=_design_schema(ctx.settings, list(contracts))
    )
    tools = (
        "\n".join(f"- {name}: {each.description}" for name, each in contracts.items()) or "None."
    )
    design = (await designer.run(ctx, description, values={"tools": tools}, quietly=True)).output
    name, uses = design["name"], list(dict.fromkeys(design["uses"]))
    section = {
        "version": "0.1.0",
        "description": design["description"],
        "model": model,
        "system_prompt": prompts.literal(design["system_prompt"]),  # Even a template is code.
        "uses": uses,
    }
    text = _as_yaml({"agents": {name: section}})
    await ctx.emit(text, kind="designed")
    if not message:  # Nobody has asked for any effect.
        section["uses"] = [each for each in uses if contracts[each].effects is Effects.READ_ONLY]
    trial = make_agent(section, Place(Path(f"{name}.yaml"), {}), name)
    message = message or design["message"]
    return Made(
        name=name, yaml=text, message=message, output=await trial.run(ctx, {"message": message})
    )


def _design_schema(settings: Settings, tools: list[str]) -> JsonSchema:
    text = {"type": "string", "minLength": 1}
    taken = [settings.model, "memory", *settings.allowed]
    fields = {
        "name": {"type": "string", "pattern": "^[a-z][a-z0-9_]{0,40}$", "not": {"enum": taken}},
        "description": text,
        "system_prompt": text,
        "uses": {"type": "array", **({"items": {"enum": tools}} if tools else {"maxItems": 0})},
        "message": text,
    }
    return record_schema(**fields)


def _as_yaml(document: dict[str, Any]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 2**20
    yaml.dump(document, text)
    return text.getvalue()
