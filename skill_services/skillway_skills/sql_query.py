"""Runs a read-only query on SQLite or PostgreSQL."""

import asyncio
import os
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ByteSize, Field, PositiveInt, SecretStr

from skillway import Context, Effects, SetupError, SkillError, secrets, skill
from skillway.durations import Duration
from skillway_skills.bounds.allowance import OutputSize, seconds_for, timed_out
from skillway_skills.sql.results import Cell, Collector, Database, Table
from skillway_skills.sql.sqlite import Sqlite


class Settings(BaseModel):
    """Which database to read, and how much of it.

    Attributes:
        file: A SQLite file. Without one, the database is the one that `url_env` leads to.
        url_env: The environment variable that holds the database's URL.
        timeout: For one query.
        max_rows: The most rows that are returned.
        max_size: The most that those rows may take as JSON.
    """

    file: Path | None = None
    url_env: str = "DATABASE_URL"
    timeout: Duration = 10
    max_rows: PositiveInt = 1000
    max_size: OutputSize = ByteSize(100_000)


@skill(
    version="1.0.0", effects=Effects.READ_ONLY, tags=["data"], settings=Settings, max_concurrency=8
)
async def sql_query(
    ctx: Context, sql: Annotated[str, Field(max_length=100_000)], params: list[Cell] | None = None
) -> Table:
    """Run one read-only SQL query, and return its rows.

    To see the tables, query sqlite_master on SQLite, or information_schema.columns on PostgreSQL.

    Args:
        sql: One SELECT statement. Write $1, $2 and so on in place of values.
        params: The values of $1, $2 and so on, in order.
    """
    if "\0" in sql:  # PostgreSQL's client would drop the rest without a word.
        raise SkillError("INVALID_ARGUMENT", "The query holds a NUL character. Remove it.")
    database: Database = ctx.state
    rows = Collector(ctx.settings.max_rows, ctx.settings.max_size)
    seconds = seconds_for(ctx, ctx.settings.timeout)
    try:
        async with asyncio.timeout(seconds):
            await database.query(sql.rstrip("; \t\r\n"), params or (), rows, seconds)
    except TimeoutError:
        raise timed_out(
            "The query", seconds, "Narrow it, or raise the `timeout` setting."
        ) from None
    return rows.table


@sql_query.on_start
async def connect(settings: Settings) -> Database:
    database = Sqlite(settings.file) if settings.file else _named_by(settings.url_env)
    try:
        await database.check()
    except SkillError as error:
        raise SetupError(f"sql_query cannot start. {error}") from None
    return database


def _named_by(variable: str) -> Database:
    url = os.environ.get(variable, "")
    secrets.remember({variable: SecretStr(url)})
    if url.startswith("sqlite:///"):
        return Sqlite(Path(url.removeprefix("sqlite:///")))
    if url.startswith(("postgresql://", "postgres://")):
        from skillway_skills.sql.postgres import Postgres

        return Postgres(url)
    raise SetupError(
        f"sql_query needs a database. Give it a SQLite `file`, or set {variable} to a "
        "postgresql:// or sqlite:/// URL and list that variable under `env`."
    )
