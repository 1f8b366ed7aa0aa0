"""Alembic's entry point. `skillway.database` hands it a connection with the migration lock."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table="skillway_memory_schema"
)
context.run_migrations()
