"""Conversations and their entries."""

from alembic import op
from sqlalchemy import Column, Double, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "skillway_conversations",
        Column("id", Text, primary_key=True),
        Column("expires_at", Double, nullable=False, index=True),
        Column("turns", Integer, nullable=False),
        Column("summary", Text, nullable=False),
        Column("summary_through", Integer, nullable=False),
    )
    op.create_table(
        "skillway_conversation_entries",
        Column("conversation", Text, primary_key=True),
        Column("key", Text, primary_key=True),
        Column("number", Integer, nullable=False),
        Column("size", Integer, nullable=False),
        Column("value", Text, nullable=False),
    )
