"""What a query returns, whichever database ran it."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Protocol

from pydantic import BaseModel
from pydantic_core import to_json

from skillway import SkillError

Cell = bool | int | float | str | None


class Table(BaseModel):
    """The result of a query.

    Attributes:
        columns: In order. A repeated name gets a suffix, as in `id_2`.
        rows: One object for each row, by column.
        truncated: Whether there were more rows. Narrow the query, or page with LIMIT and OFFSET.
    """

    columns: list[str]
    rows: list[dict[str, Cell]]
    truncated: bool


class Collector:
    """Takes rows until a limit is reached."""

    def __init__(self, max_rows: int, max_size: int) -> None:
        self.max_rows, self.max_size = max_rows, max_size
        self.table = Table(columns=[], rows=[], truncated=False)
        self._size = 0

    def name_columns(self, names: Sequence[str]) -> None:
        taken: dict[str, None] = {}
        for name in names:
            unique, count = name, 1
            while unique in taken or (count > 1 and unique in names):
                unique = f"{name}_{(count := count + 1)}"
            taken[unique] = None
        self.table.columns = list(taken)

    def add(self, values: Sequence[Cell | bytes | Decimal] | None) -> bool:
        """Whether there is room for more. None stands for a row that was too large to fetch."""
        table = self.table
        if values is not None and len(table.rows) < self.max_rows:
            row = dict(zip(table.columns, map(_cell, values), strict=True))
            self._size += len(to_json(row))
            if self._size <= self.max_size:
                table.rows.append(row)
                return True
        if not table.rows:
            raise SkillError(
                "TOO_LARGE",
                f"The first row alone has over {self.max_size:,} bytes. Select fewer columns, or "
                "part of a long one with substr().",
            )
        table.truncated = True
        return False


class Database(Protocol):
    async def check(self) -> None:
        """Raise a `SkillwayError` unless it is there, and safe to query."""

    async def query(
        self, sql: str, params: Sequence[Cell], into: Collector, seconds: float
    ) -> None:
        """Cancelling this stops the query. `seconds` is when the caller will do so."""


def _cell(value: Cell | bytes | Decimal) -> Cell:
    """What JSON cannot hold exactly becomes text."""
    match value:
        case bytes():
            return f"\\x{value.hex()}"  # As PostgreSQL writes it.
        case float() if not math.isfinite(value):
            return str(Decimal(value))
        case Decimal() if value.is_finite() and Decimal(repr(float(value))) == value:
            return int(value) if value.as_tuple().exponent == 0 else float(value)
        case Decimal():
            return str(value)
        case _:
            return value


def rejected(database: str, cause: str) -> SkillError:
    return SkillError(
        "QUERY_FAILED",
        f"{database} says: {cause[:500].rstrip('.')}. Send one SELECT that changes nothing, with "
        "$1, $2 and so on for its `params`.",
    )
