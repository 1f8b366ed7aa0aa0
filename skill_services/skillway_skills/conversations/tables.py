"""The tables as the newest migration leaves them."""

from sqlalchemy import Column, Double, Integer, MetaData, Table, Text

metadata = MetaData()

# A writer first updates this row, so the writers of one conversation take turns.
conversations = Table(
    "skillway_conversations",
    metadata,
    Column("id", Text, primary_key=True),  # A hash of the agent, the user and their id for it.
    Column("expires_at", Double, nullable=False, index=True),
    Column("turns", Integer, nullable=False),
    Column("summary", Text, nullable=False),  # As JSON, which can carry any character.
    Column("summary_through", Integer, nullable=False),
)

# Turns, numbered from 1, and the values that are kept beside them, numbered 0.
entries = Table(
    "skillway_conversation_entries",
    metadata,
    Column("conversation", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("number", Integer, nullable=False),
    Column("size", Integer, nullable=False),
    Column("value", Text, nullable=False),
)
