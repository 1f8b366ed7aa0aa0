"""Services' traffic state, its history, and the evidence of rollouts."""

from alembic import op
from sqlalchemy import JSON, Column, Double, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "skillway_services",
        Column("name", Text, primary_key=True),
        Column("revision", Integer, nullable=False),
        Column("state", JSON, nullable=False),
    )
    op.create_table(
        "skillway_history",
        Column("name", Text, primary_key=True),
        Column("revision", Integer, primary_key=True),
        Column("at", Double, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("kind", "version", "message", "router")),
    )
    op.create_table(
        "skillway_tallies",
        Column("rollout", Text, primary_key=True),
        Column("router", Text, primary_key=True),
        Column("tally", JSON, nullable=False),
    )
