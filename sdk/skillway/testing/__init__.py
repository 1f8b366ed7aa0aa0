"""Test skills and agents: alone with `run`, or as processes behind a router with `mesh`."""

from skillway.testing.alone import NestedCall, Outcome, run
from skillway.testing.live import Mesh, mesh

__all__ = ["Mesh", "NestedCall", "Outcome", "mesh", "run"]
