"""Built-in agents, one module each. Run one with `run: skillway_agents.text_stats`."""
