"""Write skills and agents, and call them through a Skillway router."""

from skillway.admin import Admin
from skillway.calls import Event, Reply
from skillway.client import AsyncClient
from skillway.context import BlockingContext, Context
from skillway.contract import Contract, Effects
from skillway.errors import MeshError, SetupError, SkillError, SkillwayError
from skillway.runs import Runs
from skillway.service import Service, agent, skill
from skillway.sync_client import Client
from skillway.usage import Usage

__all__ = [
    "Admin",
    "AsyncClient",
    "BlockingContext",
    "Client",
    "Context",
    "Contract",
    "Effects",
    "Event",
    "MeshError",
    "Reply",
    "Runs",
    "Service",
    "SetupError",
    "SkillError",
    "SkillwayError",
    "Usage",
    "agent",
    "skill",
]
