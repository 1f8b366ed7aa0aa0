"""The tables as the newest migration leaves them."""

from sqlalchemy import JSON, Column, Double, Integer, MetaData, Table, Text

metadata = MetaData()

# One row for each service that has been steered. Writers race on `revision`, and one wins.
services = Table(
    "skillway_services",
    metadata,
    Column("name", Text, primary_key=True),
    Column("revision", Integer, nullable=False),
    Column("state", JSON, nullable=False),
)

# Why each revision was made, and by whom.
history = Table(
    "skillway_history",
    metadata,
    Column("name", Text, primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("at", Double, nullable=False),
    Column("kind", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("message", Text, nullable=False),
    Column("router", Text, nullable=False),
    Column("actor", Text, nullable=False, server_default=""),
)

# Each router's running totals for a rollout. Totals, so that writing one twice does no harm.
tallies = Table(
    "skillway_tallies",
    metadata,
    Column("rollout", Text, primary_key=True),
    Column("router", Text, primary_key=True),
    Column("tally", JSON, nullable=False),
)
