"""The tables as the newest migration leaves them."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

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

# A run may be written to only by its owner, which is a router.
runs = Table(
    "skillway_runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("service", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("message", Text, nullable=False),
    Column("durable", Boolean, nullable=False),
    Column("incomplete", Boolean, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double, nullable=False),
    Column("cost", Double, nullable=False),
    Column("calls", BigInteger, nullable=False),
    Column("tokens", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("services", Text, nullable=False),  # All that it called, with a space around each.
    Column("gist", Text, nullable=False),
    Index("skillway_runs_by_time", "started_at"),
    Index("skillway_runs_by_end", "durable", "ended_at", "size"),
    Index("skillway_runs_by_status", "status", "started_at"),
    Index("skillway_runs_by_actor", "actor", "started_at"),
)

# What a run added between two commits, as a `skillway.v1.CallLog`. Most runs need only one.
call_logs = Table(
    "skillway_call_logs",
    metadata,
    Column("run", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("log", LargeBinary, nullable=False),
)

# Once a router's lease has expired, others may take over its runs.
leases = Table(
    "skillway_leases",
    metadata,
    Column("router", Text, primary_key=True),
    Column("expires_at", Double, nullable=False),
)
