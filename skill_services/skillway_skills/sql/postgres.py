"""Queries PostgreSQL through a cursor, in a read-only transaction that is never committed."""

import contextlib
import logging
import math
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from skillway import SetupError, SkillError
from skillway.extras import needs_extra
from skillway_skills.sql.results import Cell, Collector, rejected

with needs_extra("postgres", "sql_query on PostgreSQL"):
    import psycopg

log = logging.getLogger(__name__)

# Read-only does not keep these from writing files, running programs or ending others' sessions.
# A query can switch roles, so membership counts.
_TOO_POWERFUL = """
    select rolname from pg_roles where pg_has_role(session_user, oid, 'member') and (
        rolsuper or rolreplication or rolname in (
            'pg_execute_server_program', 'pg_read_server_files', 'pg_write_server_files',
            'pg_signal_backend'))
    order by rolsuper desc
"""
_FROM_TEXT: dict[str, Callable[[str], Cell | Decimal]] = {
    "bool": "true".__eq__,
    **dict.fromkeys(("int2", "int4", "int8"), int),
    **dict.fromkeys(("float4", "float8"), float),
    "numeric": Decimal,
}
_READERS = {psycopg.postgres.types[name].oid: read for name, read in _FROM_TEXT.items()}


@dataclass(frozen=True)
class Postgres:
    url: str = field(repr=False)

    async def check(self) -> None:
        async with self._transaction(10) as connection:
            powerful = await (await connection.execute(_TOO_POWERFUL)).fetchone()
        if powerful:
            raise SetupError(
                f"The database user has the rights of '{powerful[0]}', which a read-only "
                "transaction cannot contain. Connect as one that can only read: "
                "CREATE ROLE reader LOGIN PASSWORD '...' IN ROLE pg_read_all_data"
            )

    async def query(
        self, sql: str, params: Sequence[Cell], into: Collector, seconds: float
    ) -> None:
        async with self._transaction(seconds) as connection:
            # Only a query can be declared as a cursor: not SET, COMMIT, COPY, or two statements.
            async with psycopg.AsyncRawServerCursor(connection, "shape") as cursor:
                columns = (await cursor.execute(sql, params)).description or []
            into.name_columns([column.name for column in columns])
            readers = [_READERS.get(column.type_code, str) for column in columns]
            async with psycopg.AsyncRawServerCursor(connection, "result") as cursor:
                await cursor.execute(_as_text(sql, len(columns), into.max_size), params)
                async for (texts,) in cursor:
                    row = texts and [
                        text and read(text) for read, text in zip(readers, texts, strict=True)
                    ]
                    if not into.add(row):
                        break

    @contextlib.asynccontextmanager
    async def _transaction(self, seconds: float) -> AsyncIterator[psycopg.AsyncConnection]:
        # A connection for each query, so that no setting or lock outlives it.
        try:
            connection = await psycopg.AsyncConnection.connect(
                self.url, connect_timeout=max(2, int(seconds / 2)), client_encoding="utf8"
            )
        except psycopg.ProgrammingError:  # Its message quotes the URL.
            raise SetupError(
                "The PostgreSQL URL is malformed. Percent-encode its password."
            ) from None
        except psycopg.Error as error:
            log.warning("cannot connect to PostgreSQL: %s", error)
            raise SkillError(
                "UNAVAILABLE",
                "PostgreSQL is down or refuses the login. The service's log says why.",
            ) from None
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(connection.close)
            try:
                await connection.set_read_only(True)
                # The server's own limit, in case this process dies before it can cancel.
                await connection.execute(
                    f"set local statement_timeout = {math.ceil(seconds) + 1}000"
                )
                yield connection
            except psycopg.Error as error:
                said = (error.diag.message_primary or str(error), error.diag.message_hint)
                raise rejected("PostgreSQL", ". ".join(filter(None, said))) from None


def _as_text(sql: str, width: int, max_size: int) -> str:
    """Each row as an array of text, or as null if it is too large: a value can have a gigabyte."""
    names = [f"c{number}" for number in range(width)]
    cells = ", ".join(f"{name}::text" for name in names)
    return (
        f"select case when octet_length(concat(variadic array[{cells}])) <= {max_size:d} "
        f"then array[{cells}] end from ({sql}\n) as result({', '.join(names)})"
    )
