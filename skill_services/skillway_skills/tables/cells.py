"""A column of text on its way to a type, which can point at a cell in an error."""

from dataclasses import dataclass

import polars as pl

from skillway import SkillError
from skillway.hints import quoted
from skillway_skills.tables.hints import ambiguous


@dataclass
class Cells:
    name: str
    texts: pl.Series
    rows: pl.Series

    def first(self, where: pl.Series) -> str:
        index = where.arg_true()[0]
        return f"{quoted(self.texts[index], 40)} in row {self.rows[index]}"

    def refuse(self, where: pl.Series, complaint: str, fix: str) -> SkillError:
        return ambiguous(
            f"Column {quoted(self.name)} has {self.first(where)}, {complaint}. "
            f"{fix}, or list the column in `hints.text_columns`."
        )

    def check_read(self, values: pl.Series, kind: str) -> pl.Series:
        """Return `values`, unless a cell that holds something came to nothing."""
        if values.null_count() > self.texts.null_count():
            raise self.refuse(
                values.is_null() & self.texts.is_not_null(),
                f"which is not a {kind} like the rest",
                "Correct it, add it to `hints.empty_values` or its row to `hints.skip_rows`",
            )
        return values
