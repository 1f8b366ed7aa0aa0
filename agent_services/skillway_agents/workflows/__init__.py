"""Workflows: agents whose steps, and the data between them, a YAML file lays out.

`model` says what a file may hold, and `flow` links its steps. `engine` runs a flow, `schemas` and
`diagram` describe it, and `checks` compares it with the contracts of the services that it calls.
"""
