"""Totals, groups and trends of a table's numbers."""

import math
import statistics
from collections.abc import Sequence
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel

from skillway import SkillError
from skillway.hints import quoted
from skillway_skills.rows import Cell, Rows, is_number
from skillway_skills.tables.columns import Columns, by_position

Aggregate = Literal["sum", "mean", "median", "min", "max"]
Period = Literal["day", "week", "month", "quarter", "year"]

_PERIODS: dict[Period, tuple[str, str]] = {
    "day": ("1d", "%F"),
    "week": ("1w", "%G-W%V"),
    "month": ("1mo", "%Y-%m"),
    "quarter": ("1q", "%Y-Q%q"),
    "year": ("1y", "%Y"),
}
_MAX_PERIODS = 10_000


class Totals(BaseModel):
    """Of one column. Empty cells are not counted."""

    count: int
    sum: int | float
    mean: float | None
    median: float | None
    min: int | float | None
    max: int | float | None


class Change(BaseModel):
    """How one column moves from period to period.

    Attributes:
        slope: The change in each period, along the least-squares line.
        latest: The last period against the one before it: 0.1 is a rise of 10%.
    """

    slope: float | None
    latest: float | None


def columns_of(table: Rows) -> Columns:
    def series(cells: Sequence[Cell]) -> pl.Series:
        if (kinds := set(map(type, cells)) - {type(None)}) == {int, float}:
            return pl.Series(cells, dtype=pl.Float64)
        if len(kinds) > 1:
            return pl.Series([cell if cell is None else str(cell) for cell in cells])
        return pl.Series(cells)

    return {name: series(cells) for name, cells in table.by_column().items()}


def summable(name: str, column: pl.Series) -> pl.Series:
    """The column in a type whose sum cannot overflow."""
    if column.dtype.is_integer() or not column.count():
        return column.cast(pl.Int128)
    if not column.dtype.is_float():
        texts = column.cast(pl.String).drop_nulls()
        odd = texts.filter(texts.cast(pl.Float64, strict=False).is_null()).append(texts)[0]
        raise SkillError(
            "INVALID_ARGUMENT",
            f"Column {quoted(name)} holds text, such as {quoted(odd)}. "
            "List only columns of numbers in `values`.",
        )
    if (column.abs() > 1e200).any():
        raise SkillError("OUT_OF_RANGE", f"Column {quoted(name)} is too large to add up.")
    return column


def totals_of(column: pl.Series) -> Totals:
    return Totals(**{name: _tidy(getattr(column, name)()) for name in Totals.model_fields})


def groups_of(keys: Columns, values: Columns, how: Aggregate, top: int, notes: list[str]) -> Rows:
    """The largest first, by the first of `values` or else by count."""
    groups = _aggregate(list(keys.values()), values, how)
    groups = groups.sort(
        groups.columns[len(keys)], descending=True, nulls_last=True, maintain_order=True
    )
    if len(groups) > top:
        notes.append(
            f"These are the first {top:,} of {len(groups):,} groups. Raise `top` for more."
        )
    notes += filter(None, map(_look_alikes, keys.values()))
    return _rows(groups.head(top), [*keys, *values])


def trend_of(
    dates: pl.Series, values: Columns, how: Aggregate, period: Period, notes: list[str]
) -> Rows:
    """Every period from the first to the last, so that a gap shows as one."""
    texts = dates.cast(pl.String)
    days = texts.str.extract(r"^(\d{4}-\d\d-\d\d)").str.to_date("%F", strict=False)
    if (odd := texts.filter(days.is_null()).drop_nulls()).len() or not days.count():
        raise SkillError(
            "INVALID_ARGUMENT",
            f"The `date` column holds {quoted(odd[0]) if len(odd) else 'nothing'}. "
            "Name a column of dates, such as 2024-01-31.",
        )
    if undated := days.null_count():
        notes.append(f"Rows with no date are not in the trend: {undated:,}.")
    step, spelling = _PERIODS[period]
    starts = days.dt.truncate(step)
    span = pl.select(pl.date_range(pl.lit(starts).min(), pl.lit(starts).max(), step).alias("0"))
    if len(span) > _MAX_PERIODS:
        raise SkillError(
            "TOO_LARGE",
            f"The dates span {len(span):,} {period}s, from {days.min()!s} to {days.max()!s}. "
            "Correct any that is wrong, or choose a longer `period`.",
        )
    trend = span.join(_aggregate([starts], values, how), "0", "left", maintain_order="left")
    zeroed = trend.columns[1 if how == "sum" else -1 :]
    trend = trend.with_columns(pl.col("0").dt.to_string(spelling), pl.col(zeroed).fill_null(0))
    return _rows(trend, [period, *values])


def change_of(cells: Sequence[Cell]) -> Change:
    points = {index: float(cell or 0) for index, cell in enumerate(cells) if is_number(cell)}
    if len(points) < 2:
        return Change(slope=None, latest=None)
    slope = statistics.linear_regression(list(points), list(points.values())).slope
    before, last = points.get(len(cells) - 2), points.get(len(cells) - 1)
    latest = (last - before) / abs(before) if before and last is not None else math.inf
    return Change(slope=_tidy(slope), latest=_tidy(latest) if math.isfinite(latest) else None)


def _aggregate(keys: list[pl.Series], values: Columns, how: Aggregate) -> pl.DataFrame:
    frame = by_position([*keys, *values.values()])
    measures = (getattr(pl.col(name), how)() for name in frame.columns[len(keys) :])
    return frame.group_by(frame.columns[: len(keys)], maintain_order=True).agg(*measures, pl.len())


def _rows(frame: pl.DataFrame, names: list[str]) -> Rows:
    """Name the columns, the last being the count of rows."""
    distinct: list[str] = []
    for name in [*names, "count"]:
        while name in distinct:
            name += "_"
        distinct.append(name)
    return Rows(columns=distinct, rows=[list(map(_tidy, row)) for row in frame.rows()])


def _tidy(value: Any) -> Any:
    """Without the noise that adding floats leaves, as in 0.1 + 0.2."""
    return float(f"{value:.15g}") if isinstance(value, float) else value


def _look_alikes(keys: pl.Series) -> str | None:
    labels = keys.cast(pl.String).drop_nulls().unique(maintain_order=True)
    folded = labels.str.normalize("NFKC").str.to_lowercase().str.strip_chars(" .")
    if (twin := folded.filter(folded.is_duplicated()).first()) is None:
        return None
    one, other = labels.filter(folded == twin)[:2]
    return f"{quoted(one)} and {quoted(other)} look alike, but are separate groups."
