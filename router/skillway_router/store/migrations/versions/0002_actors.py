"""Who made each change."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("skillway_history", Column("actor", Text, nullable=False, server_default=""))
