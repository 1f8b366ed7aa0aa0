"""Reads a file into a typed table."""

from dataclasses import dataclass

import polars as pl

from skillway import SkillError
from skillway.hints import quoted
from skillway_skills.files.root import Root, label
from skillway_skills.files.text import decode
from skillway_skills.rows import Cell, check_columns
from skillway_skills.tables.columns import Columns, Kind, read_columns
from skillway_skills.tables.delimited import read_delimited
from skillway_skills.tables.grid import Grid
from skillway_skills.tables.hints import Hints
from skillway_skills.tables.layout import find_body
from skillway_skills.tables.totals import without_totals
from skillway_skills.tables.workbook import is_workbook, read_workbook

_TYPES = {"text": (str,), "date": (str,), "number": (int, float), "boolean": (bool,)}


@dataclass
class Table:
    """Dates are ISO 8601 text. `notes` tell of everything that was left out or changed."""

    columns: Columns
    kinds: list[Kind]
    notes: list[str]
    sheet: str | None
    sheets: list[str]

    def equals(self, name: str, value: Cell) -> pl.Series:
        """For each row, whether it has `value` in that column."""
        check_columns([name], self.columns)
        kind = self.kinds[list(self.columns).index(name)]
        # Otherwise "7" among numbers would find nothing, as if there were no such row.
        if value is not None and type(value) not in _TYPES[kind]:
            raise SkillError(
                "INVALID_ARGUMENT",
                f"The type of column {quoted(name)} is {kind}. Give `where` a value of that type.",
            )
        return self.columns[name].eq_missing(value)


def load_table(root: Root, path: str, sheet: str | None, encoding: str, hints: Hints) -> Table:
    data = root.read(path)
    notes: list[str] = []
    try:
        grid = _grid(data, sheet, encoding, hints)
        body = without_totals(find_body(grid, hints, notes), hints, notes)
        columns, kinds = read_columns(body, grid, hints, notes)
    except SkillError as error:
        raise SkillError(error.reason, f"{label(path)}: {error.message}") from None
    return Table(columns, kinds, notes, grid.sheet, grid.sheets)


def _grid(data: bytes, sheet: str | None, encoding: str, hints: Hints) -> Grid:
    # By content, since exports are often CSV with the name of a workbook, and the reverse.
    if is_workbook(data):
        return read_workbook(data, sheet, hints.decimal or ".")
    if sheet is not None:
        raise SkillError("INVALID_ARGUMENT", "It is text, and has no sheets. Leave `sheet` out.")
    return read_delimited(decode(data, encoding, "It"), hints.delimiter)
