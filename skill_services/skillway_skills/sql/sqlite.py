"""Queries a SQLite file that is opened read-only."""

import asyncio
import contextlib
import sqlite3
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from skillway import SkillError
from skillway_skills.sql.results import Cell, Collector, rejected

_MAX_VALUE = 16 * 2**20
_MAX_HEAP = 512 * 2**20
_SCHEMA_PRAGMAS = {
    "data_version",  # Full-text tables ask for it.
    "foreign_key_list",
    "index_info",
    "index_list",
    "table_info",
    "table_list",
    "table_xinfo",
}
_BROKEN = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


@dataclass(frozen=True)
class Sqlite:
    path: Path

    async def check(self) -> None:
        await self.query("select count(*) from sqlite_master", (), Collector(1, 100), 5)

    async def query(
        self, sql: str, params: Sequence[Cell], into: Collector, seconds: float
    ) -> None:
        stop = threading.Event()
        try:
            await asyncio.to_thread(self._run, sql, params, into, seconds, stop)
        except (MemoryError, OverflowError) as error:
            raise rejected("SQLite", str(error) or "the query needs too much memory") from None
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) in _BROKEN:
                raise SkillError(
                    "UNAVAILABLE",
                    f"The SQLite file {self.path.name} is missing or damaged: {error}.",
                ) from None
            raise rejected("SQLite", str(error)) from None
        finally:
            stop.set()

    def _run(
        self,
        sql: str,
        params: Sequence[Cell],
        into: Collector,
        seconds: float,
        stop: threading.Event,
    ) -> None:
        uri = f"{self.path.absolute().as_uri()}?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, seconds, uri=True)) as connection:
            connection.execute("pragma query_only = on")  # `mode` leaves temporary tables writable.
            connection.execute(f"pragma hard_heap_limit = {_MAX_HEAP}")  # For the whole process.
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE)
            connection.set_authorizer(_authorize)
            connection.set_progress_handler(stop.is_set, 1000)
            # To SQLite, $1 is a parameter named "1".
            cursor = connection.execute(sql, {str(n): each for n, each in enumerate(params, 1)})
            if cursor.description is None:
                raise rejected("SQLite", "this is not a query")
            into.name_columns([column[0] for column in cursor.description])
            for row in cursor:
                if not into.add(row):
                    break


def _authorize(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    """Denies what a read-only connection could still do."""
    denied = (
        action == sqlite3.SQLITE_ATTACH  # Reads or creates other files, as VACUUM INTO does.
        or (action == sqlite3.SQLITE_PRAGMA and str(first).lower() not in _SCHEMA_PRAGMAS)
        or (action == sqlite3.SQLITE_FUNCTION and second == "fts3_tokenizer")  # Takes a pointer.
    )
    return sqlite3.SQLITE_DENY if denied else sqlite3.SQLITE_OK
