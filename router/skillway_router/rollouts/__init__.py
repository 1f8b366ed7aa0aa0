"""Canary rollouts: the judge that watches one, and the state that routers share about it."""
