"""Runs, their calls, and the leases of the routers that serve them."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    texts = ("service", "version", "actor", "status", "owner", "reason", "message")
    op.create_table(
        "skillway_runs",
        Column("id", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in texts),
        *(Column(name, Boolean, nullable=False) for name in ("durable", "incomplete")),
        *(Column(name, Double, nullable=False) for name in ("started_at", "ended_at", "cost")),
        *(Column(name, BigInteger, nullable=False) for name in ("calls", "tokens", "size")),
        *(Column(name, Text, nullable=False) for name in ("services", "gist")),
    )
    op.create_index("skillway_runs_by_time", "skillway_runs", ["started_at"])
    op.create_index("skillway_runs_by_end", "skillway_runs", ["durable", "ended_at", "size"])
    op.create_index("skillway_runs_by_status", "skillway_runs", ["status", "started_at"])
    op.create_index("skillway_runs_by_actor", "skillway_runs", ["actor", "started_at"])
    op.create_table(
        "skillway_call_logs",
        Column("run", Text, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("log", LargeBinary, nullable=False),
    )
    op.create_table(
        "skillway_leases",
        Column("router", Text, primary_key=True),
        Column("expires_at", Double, nullable=False),
    )
