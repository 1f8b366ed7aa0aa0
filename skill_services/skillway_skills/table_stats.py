"""Totals a table's numbers, by group and over time."""

from typing import Annotated

from pydantic import BaseModel, Field

from skillway import BlockingContext, Effects, SkillError, skill
from skillway.hints import quoted
from skillway_skills.files.root import Root
from skillway_skills.files.text import Encoding
from skillway_skills.rows import Row, Rows, respelled
from skillway_skills.tables import statistics
from skillway_skills.tables.hints import NO_HINTS, Hints
from skillway_skills.tables.loading import load_table
from skillway_skills.tables.statistics import Aggregate, Change, Period, Totals


class Stats(BaseModel):
    """A table in summary. write_report takes `groups` and `trend` as they are.

    Attributes:
        count: How many rows there are.
        totals: For each of the `values`.
        groups: The `group_by` columns, the `values` and a count. The largest come first.
        trend: The period, the `values` and a count. The earliest comes first.
        change: For each of the `values`, along the trend.
        notes: Whatever was left out, or deserves a look.
    """

    count: int
    totals: dict[str, Totals]
    groups: Rows | None = None
    trend: Rows | None = None
    change: dict[str, Change] = {}
    notes: list[str]


@skill(
    version="1.0.0", effects=Effects.READ_ONLY, tags=["tables"], settings=Root, max_concurrency=4
)
def table_stats(
    ctx: BlockingContext,
    path: str | None = None,
    rows: list[Row] | None = None,
    columns: tuple[str, ...] = (),
    values: tuple[str, ...] | None = None,
    group_by: tuple[str, ...] = (),
    top: Annotated[int, Field(ge=1, le=100_000)] = 100,
    date: str | None = None,
    period: Period = "month",
    aggregate: Aggregate = "sum",
    sheet: str | None = None,
    encoding: Encoding = "utf-8",
    hints: Hints = NO_HINTS,
) -> Stats:
    """Total the numbers of a file or of some rows, by group and over time.

    Args:
        path: A file that read_table can read. For a large table, much faster than `rows`.
        rows: Instead of `path`: objects, or lists in the order of `columns`.
        columns: The names for rows that are lists.
        values: The columns to total. By default, all that hold numbers and are not grouped by.
        group_by: The columns to group by.
        top: The most groups to return.
        date: A column of dates, for a trend.
        period: The step of the trend.
        aggregate: How the values of a group or period are combined.
        sheet: As for read_table.
        encoding: As for read_table.
        hints: As for read_table.
    """
    if path is not None and rows is None:
        loaded = load_table(ctx.settings, path, sheet, encoding, hints)
        table, notes = loaded.columns, loaded.notes
    elif rows is not None and path is None:
        table, notes = statistics.columns_of(Rows.model_construct(columns=columns, rows=rows)), []
    else:
        raise SkillError("INVALID_ARGUMENT", "Give either `path` or `rows`.")
    table = respelled(table, [*(values or ()), *group_by, *([] if date is None else [date])])
    if values is None:
        values = tuple(n for n in table if table[n].dtype.is_numeric() and n not in group_by)

    numbers = {name: statistics.summable(name, table[name]) for name in values}
    totals = {name: statistics.totals_of(column) for name, column in numbers.items()}
    stats = Stats(count=max(map(len, table.values()), default=0), totals=totals, notes=notes)
    stats.notes += [
        f"Rows with nothing in column {quoted(name)} are not in its figures: {empty:,}."
        for name, column in numbers.items()
        if (empty := column.null_count())
    ]
    if keys := {name: table[name] for name in group_by}:
        stats.groups = statistics.groups_of(keys, numbers, aggregate, top, stats.notes)
    if date is not None:
        stats.trend = statistics.trend_of(table[date], numbers, aggregate, period, stats.notes)
        _, *series, _ = stats.trend.by_column().values()
        stats.change = dict(zip(numbers, map(statistics.change_of, series), strict=True))
    return stats
