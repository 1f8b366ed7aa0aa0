"""Alembic's entry point. `store.database` hands it a connection that holds the migration lock."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table="skillway_schema"
)
context.run_migrations()
