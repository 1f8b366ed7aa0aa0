"""A file's cells as text, before anything is known about what they mean."""

from dataclasses import dataclass, field

import polars as pl

from skillway import SkillError
from skillway_skills.tables.hints import Mark

MAX_COLUMNS = 2000


@dataclass
class Grid:
    """Every row of a file or sheet, the empty ones too.

    Attributes:
        widths: How many fields each row was written with. None for a sheet.
        marks: The decimal mark of the columns whose numbers were stored as numbers.
        usual_point: Whether this kind of file writes 1.234 for a little more than one.
    """

    cells: pl.DataFrame
    widths: pl.Series | None = None
    marks: dict[str, Mark] = field(default_factory=dict)
    usual_point: bool = False
    sheet: str | None = None
    sheets: list[str] = field(default_factory=list)


def check_extent(rows: int, columns: int, size: int) -> None:
    """A grid is dense, so one stray cell in a small file could take all memory."""
    if columns > MAX_COLUMNS or rows * columns > max(5_000_000, 2 * size):
        raise SkillError(
            "TOO_LARGE",
            f"Its cells span {rows:,} rows and {columns:,} columns, which is too wide or too "
            "sparse. Delete any stray cells far from the table.",
        )
