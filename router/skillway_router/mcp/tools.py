"""What an MCP tool is as a skill."""

import re
from dataclasses import dataclass, field

from skillway.contract import Contract, Effects, JsonSchema
from skillway_router.config.backends import effects_of
from skillway_router.config.model import Config
from skillway_router.fleet.transports import Transport


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    input_schema: JsonSchema
    output_schema: JsonSchema
    claimed_effects: Effects
    transport: Transport = field(compare=False)


def address_of(server: str) -> str:
    """Also its skills' tag. A command or URL may hold a secret, so neither stands for a server."""
    return f"mcp:{server}"


def skill_name(server: str, tool: str) -> str:
    return f"{server}_{re.sub(r'[^A-Za-z0-9_-]', '_', tool)}"[:63]


def contract_of(tool: Tool, server: str, config: Config) -> Contract:
    name, effects = skill_name(server, tool.name), Effects.SIDE_EFFECTS
    for route in (config.route(server), config.route(name)):  # The later one wins.
        effects = effects_of(route.effects, tool.name, tool.claimed_effects, otherwise=effects.name)
    return Contract(
        name,
        config.mcp_servers[server].version,
        tool.description,
        tags=(address_of(server),),
        input_schema=tool.input_schema,
        output_schema=tool.output_schema,
        effects=effects,
    )
