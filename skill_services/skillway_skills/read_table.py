"""Reads the table in a CSV, TSV, xlsx or xls file."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, NonNegativeInt, WithJsonSchema

from skillway import BlockingContext, Effects, collector, skill
from skillway_skills.files.root import Root
from skillway_skills.files.text import Encoding
from skillway_skills.rows import Cell
from skillway_skills.tables.columns import Kind, by_position
from skillway_skills.tables.hints import NO_HINTS, Hints
from skillway_skills.tables.loading import load_table


class Page(BaseModel):
    """Rows of a table.

    Attributes:
        types: One for each column. A date is ISO 8601 text, and an empty cell is null.
        rows: Lists in the order of `columns`, or objects if `records` was set.
        total_rows: How many the whole table has, or how many fit `where`.
        next_offset: The `offset` of the next page, or null after the last.
        sheet: The sheet that was read, of all the workbook's `sheets`.
        notes: Whatever was left out, renamed or read as null.
    """

    # There is no NaN to hide as null, so the host need not search the rows for one.
    model_config = ConfigDict(ser_json_inf_nan="constants")

    columns: list[str]
    types: list[Kind]
    # Typed loosely, or pydantic and the router would each visit a million cells to no purpose.
    rows: Annotated[Any, WithJsonSchema({"type": "array"})]
    total_rows: int
    next_offset: int | None
    sheet: str | None
    sheets: list[str]
    notes: list[str]


@skill(
    version="1.0.0", effects=Effects.READ_ONLY, tags=["tables"], settings=Root, max_concurrency=4
)
def read_table(
    ctx: BlockingContext,
    path: str,
    sheet: str | None = None,
    encoding: Encoding = "utf-8",
    where: dict[str, Cell] | None = None,
    offset: NonNegativeInt = 0,
    limit: NonNegativeInt | None = None,
    records: bool = False,
    hints: Hints = NO_HINTS,
) -> Page:
    """Read the table in a CSV, TSV, xlsx or xls file, without its titles, gaps and totals.

    Args:
        path: From the root folder.
        sheet: A sheet's name. Needed if several hold data.
        encoding: Of a text file, such as utf-16, cp1252 or gb18030.
        where: Keeps only the rows with these values, as in {"code": "E12"}.
        offset: How many rows to skip.
        limit: The most rows to return. By default, all. The whole file is checked either way.
        records: Return each row as an object, which about doubles the output.
        hints: What an error asked for.
    """
    table = load_table(ctx.settings, path, sheet, encoding, hints)
    frame, names = by_position(table.columns.values()), list(table.columns)
    if where:
        frame = frame.filter(*(table.equals(name, value) for name, value in where.items()))
    total = len(frame)
    end = total if limit is None else min(total, offset + limit)
    with collector.paused():
        rows = frame[min(offset, end) : end].rows()
    return Page(
        columns=names,
        types=table.kinds,
        rows=[dict(zip(names, row, strict=True)) for row in rows] if records else rows,
        total_rows=total,
        next_offset=end if end < total else None,
        sheet=table.sheet,
        sheets=table.sheets,
        notes=table.notes,
    )
