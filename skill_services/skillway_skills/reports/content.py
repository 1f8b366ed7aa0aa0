"""What a report says, whatever its format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast

from pydantic import BaseModel, ConfigDict

from skillway import SkillError
from skillway.hints import quoted
from skillway_skills.rows import Cell, Rows, check_columns, is_number

ChartKind = Literal["bar", "line", "pie"]

_MAX_POINTS, _MAX_SERIES = 2000, 10
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Chart(BaseModel):
    """A chart of the section's table.

    Attributes:
        x: The column of labels. By default, the first.
        y: The columns of numbers. By default, the first that is not `x`.
    """

    model_config = ConfigDict(extra="forbid")

    kind: ChartKind = "bar"
    x: str | None = None
    y: list[str] = []


class Section(BaseModel):
    """A heading, and any of a text, a chart and a table beneath it.

    Attributes:
        text: Plain text, or a list such as a table's `notes`. Each line is a paragraph.
        show_table: False shows only the chart, except in xlsx, whose charts need their cells.
    """

    model_config = ConfigDict(extra="forbid")

    heading: str
    text: str | list[str] = ""
    table: Rows | None = None
    chart: Chart | None = None
    show_table: bool = True


@dataclass
class Plot:
    """A chart with its data. `x` and `y` are positions among the table's columns."""

    kind: ChartKind
    x: int
    y: list[int]
    labels: list[str]
    series: list[tuple[str, Sequence[float | None]]]


@dataclass
class Part:
    """A section that has been checked, and is ready to lay out."""

    heading: str
    paragraphs: list[str]
    columns: list[str]
    rows: list[tuple[Cell, ...]]
    numeric: list[bool]
    plot: Plot | None
    show_table: bool


def prepare(section: Section) -> Part:
    table = section.table.by_column() if section.table else {}
    numeric = [all(c is None or is_number(c) for c in cells) for cells in table.values()]
    text = section.text if isinstance(section.text, str) else "\n".join(section.text)
    return Part(
        heading=one_line(section.heading),
        paragraphs=list(filter(None, map(one_line, text.splitlines()))),
        columns=list(map(one_line, table)),
        rows=list(zip(*table.values(), strict=True)),
        numeric=numeric,
        plot=_plot(section.chart, table, numeric) if section.chart else None,
        show_table=section.show_table and bool(table),
    )


def one_line(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", " ".join(text.split()))


def shown(cell: Cell) -> str:
    """A cell as a reader sees it."""
    match cell:
        case None:
            return ""
        case float() if abs(cell) >= 1:
            return f"{cell:,.2f}"
        case float():
            return f"{cell:.4g}"
        case _:  # Without separators in a whole number, which may be a year or a code.
            return one_line(str(cell))


def _plot(chart: Chart, table: dict[str, Sequence[Cell]], numeric: list[bool]) -> Plot:
    def refusal(message: str) -> SkillError:
        return SkillError("INVALID_ARGUMENT", message)

    if not any(table.values()):
        raise refusal("A chart needs a `table` with rows in its section.")
    names = list(table)
    numbers = [name for name, is_numeric in zip(names, numeric, strict=True) if is_numeric]
    x = names[0] if chart.x is None else chart.x
    if not (y := chart.y or [name for name in numbers if name != x][:1]):
        raise refusal("A chart needs a column of numbers besides its labels.")
    check_columns([x, *y], names)
    if odd := [name for name in y if name not in numbers]:
        raise refusal(f"Column {quoted(odd[0])} holds text. List only numbers in the chart's `y`.")
    if len(y) > _MAX_SERIES or len(y) * len(table[x]) > _MAX_POINTS:
        raise SkillError(
            "TOO_LARGE",
            f"A chart shows {_MAX_SERIES} columns and {_MAX_POINTS:,} points. Group the rows.",
        )
    series = [(one_line(name), cast(Sequence[float | None], table[name])) for name in y]
    values = [value for _, cells in series for value in cells if value]
    if any(abs(value) > 1e30 for value in values):
        raise refusal("A chart cannot show a number beyond 1e30. Use a larger unit.")
    if chart.kind == "pie" and (len(y) > 1 or min(values, default=0) <= 0):
        raise refusal("A pie shows one column, whose values are above zero. Use a bar chart.")
    labels = list(map(shown, table[x]))
    return Plot(chart.kind, names.index(x), list(map(names.index, y)), labels, series)
