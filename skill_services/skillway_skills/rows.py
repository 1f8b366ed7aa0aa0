"""A table as it travels from one skill to the next."""

from collections.abc import Iterable, Sequence
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field, FiniteFloat

from skillway import SkillError
from skillway.hints import quoted, suggest

Cell = str | bool | Annotated[int, Field(ge=-(2**63), lt=2**63)] | FiniteFloat | None
Row = list[Cell] | dict[str, Cell]
T = TypeVar("T")

_MAX_CELLS = 10_000_000  # Objects that share no keys make a table far larger than their JSON.


class Rows(BaseModel):
    """A table.

    Attributes:
        columns: Their names. By default, the keys of the rows.
        rows: Lists in the order of `columns`, or objects.
    """

    columns: list[str] = []
    rows: list[Row]

    def by_column(self) -> dict[str, Sequence[Cell]]:
        keys = (key for row in self.rows if isinstance(row, dict) for key in row)
        names = self.columns or list(dict.fromkeys(keys))
        if len(set(names)) < len(names):
            raise SkillError("INVALID_ARGUMENT", "Two `columns` have the same name. Rename one.")
        if len(names) * len(self.rows) > _MAX_CELLS:
            raise SkillError("TOO_LARGE", f"The table has over {_MAX_CELLS:,} cells. Give fewer.")
        lists = [list(map(row.get, names)) if isinstance(row, dict) else row for row in self.rows]
        for number, row in enumerate(lists, 1):
            if len(row) != len(names):
                raise SkillError(
                    "INVALID_ARGUMENT",
                    f"Row {number} has {len(row)} cells, and `columns` has {len(names)} names. "
                    "Give a name for each cell.",
                )
        return {name: [row[index] for row in lists] for index, name in enumerate(names)}


def check_columns(wanted: Iterable[str], known: Iterable[str]) -> None:
    if (unknown := min(set(wanted).difference(known), default=None)) is not None:
        raise SkillError(
            "NOT_FOUND", f"There is no column {quoted(unknown)}. {suggest(unknown, known)}"
        )


def respelled(table: dict[str, T], wanted: Sequence[str]) -> dict[str, T]:
    """With the `wanted` names, each of which may differ from one column's in letter case."""
    names = {name: name for name in table}
    for name in set(wanted).difference(table):
        alike = [each for each in table if each.casefold() == name.casefold()]
        if len(alike) == 1:
            names[alike[0]] = name
    check_columns(wanted, names.values())
    return {names[name]: column for name, column in table.items()}


def is_number(cell: Cell) -> bool:
    return type(cell) in (int, float)
