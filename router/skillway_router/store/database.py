"""Opens the database, brings its schema up to date, and runs transactions off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import alembic.command
import alembic.config
import sqlalchemy
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from skillway import secrets
from skillway.errors import SetupError, StoreUnavailable

T = TypeVar("T")

FILE_NAME = "skillway.db"
TIMEOUT = 5
_MIGRATION_LOCK = 0x736B696C6C776179


class Database:
    def __init__(self, url: str | None, data_folder: Path) -> None:
        """Raises `SetupError`: a router that cannot read what was rolled back must not guess."""
        self._engine = _postgresql(url) if url else _sqlite(data_folder / FILE_NAME)
        # One thread, so that transactions happen in the order in which they were asked for.
        self._thread = ThreadPoolExecutor(1, "store")
        where = (
            self._engine.url.set(query={}).render_as_string() if url else data_folder / FILE_NAME
        )
        try:
            with self._engine.begin() as connection:
                _migrate(connection)
        except SQLAlchemyError as error:
            fix = "Check `store`, and that the server is up." if url else "Check --data."
            raise SetupError(
                f"The store at {where} does not open: {_cause(error)}. {fix}"
            ) from None
        except CommandError:
            raise SetupError(f"The store at {where} is from a newer Skillway. Upgrade.") from None
        finally:
            self._engine.dispose()

    async def run(self, transaction: Callable[[Connection], T]) -> T:
        def work() -> T:
            with self._engine.begin() as connection:
                return transaction(connection)

        try:
            return await asyncio.wait_for(asyncio.wrap_future(self._thread.submit(work)), TIMEOUT)
        except SQLAlchemyError as error:
            raise StoreUnavailable(_cause(error)) from None
        except TimeoutError:
            raise StoreUnavailable(f"no answer in {TIMEOUT} s") from None

    def close(self) -> None:
        self._thread.submit(self._engine.dispose)
        self._thread.shutdown(wait=False)


def _cause(error: SQLAlchemyError) -> str:
    text = str(error.orig if isinstance(error, DBAPIError) else error)
    return secrets.redact(text.partition("\n")[0].rstrip("."))


def _sqlite(file: Path) -> Engine:
    engine = sqlalchemy.create_engine(
        URL.create("sqlite", database=str(file)),
        connect_args={"timeout": TIMEOUT - 1, "isolation_level": None},
    )

    # The driver would run DDL outside transactions, and fail a read that turns into a write.
    @sqlalchemy.event.listens_for(engine, "begin")
    def take_the_write_lock(connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    return engine


def _postgresql(text: str) -> Engine:
    try:
        url = sqlalchemy.make_url(text)
        if url.get_backend_name() not in ("postgresql", "postgres") or text.count("@") > 1:
            raise ValueError
    except (ArgumentError, ValueError):
        raise SetupError(
            "`store` must be a URL like postgresql://user:password@host/database, with %40 for "
            "any @ in the password. "
            "Leave it unset for SQLite in the data folder."
        ) from None
    secrets.remember({"password": url.password})
    patience: dict[str, Any] = {"connect_timeout": TIMEOUT - 2, "tcp_user_timeout": 1000 * TIMEOUT}
    try:
        return sqlalchemy.create_engine(
            url.set(drivername="postgresql+psycopg"), pool_pre_ping=True, connect_args=patience
        )
    except ImportError:
        raise SetupError(
            'A PostgreSQL store needs a driver. In a clone of Skillway: pip install ".[postgres]"'
        ) from None


def _migrate(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":  # Routers that start together take turns.
        connection.execute(
            sqlalchemy.select(sqlalchemy.func.pg_advisory_xact_lock(_MIGRATION_LOCK))
        )
    config = alembic.config.Config(attributes={"connection": connection})
    scripts = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    alembic.command.upgrade(config, "head")
