"""A model that calls services as tools, until it has an answer."""

from skillway_agents.loop.engine import ModelLoop, Outcome

__all__ = ["ModelLoop", "Outcome"]
