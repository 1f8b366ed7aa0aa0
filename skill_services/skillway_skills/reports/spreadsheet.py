"""A report as an xlsx workbook: a sheet for each section, with charts that follow their cells."""

import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from xlsxwriter import Workbook  # type: ignore[import-untyped]

from skillway import SkillError
from skillway_skills.reports.content import Part, Plot
from skillway_skills.rows import Cell

_CHART_TYPES = {"bar": "column", "line": "line", "pie": "pie"}


def render(title: str, parts: list[Part]) -> bytes:
    with _workbook(file := io.BytesIO()) as book:
        book.set_properties({"title": title})
        large, bold = (book.add_format({"bold": True, "font_size": size}) for size in (14, 11))
        for number, part in enumerate(parts, 1):
            # The number keeps names distinct. Excel allows 31 UTF-16 units, and few symbols.
            words = re.sub(r"[^\w ,.-]|[^\0-\uffff]", "", part.heading)
            sheet = book.add_worksheet(f"{number} {words}"[:31].strip())
            above = [*([title] if number == 1 else []), part.heading]
            _write(sheet, 0, ([line] for line in above), large)
            _write(sheet, len(above), ([line] for line in part.paragraphs))
            top = len(above) + len(part.paragraphs) + 1
            _write(sheet, top, [part.columns], bold)
            _write(sheet, top + 1, part.rows)
            sheet.set_column(0, len(part.columns), 16)
            if part.plot:
                chart = _chart(book, sheet.name, top, part.plot)
                sheet.insert_chart(top, len(part.columns) + 1, chart)
    return file.getvalue()


def bare_table(rows: Iterable[Sequence[Cell]]) -> bytes:
    with _workbook(file := io.BytesIO()) as book:
        _write(book.add_worksheet(), 0, rows)
    return file.getvalue()


def _workbook(file: io.BytesIO) -> Any:
    return Workbook(file, {"in_memory": True})


def _write(sheet: Any, top: int, rows: Iterable[Sequence[Cell]], style: Any = None) -> None:
    for row, cells in enumerate(rows, top):
        for column, cell in enumerate(cells):
            # A spreadsheet keeps 15 digits of a number.
            value = str(cell) if isinstance(cell, int) and abs(cell) >= 10**15 else cell
            # `write` would take "=1+1" and "{=A1}" for formulas, and "http://…" for a link.
            write = sheet.write_string if isinstance(value, str) else sheet.write
            if write(row, column, value, style):
                raise SkillError(
                    "TOO_LARGE",
                    "A sheet holds 1,048,576 rows, 16,384 columns and 32,767 characters in a "
                    f"cell, and row {row + 1} does not fit. Shorten it, or write HTML.",
                )


def _chart(book: Any, sheet: str, top: int, plot: Plot) -> Any:
    chart, bottom = book.add_chart({"type": _CHART_TYPES[plot.kind]}), top + len(plot.labels)
    for y in plot.y:
        chart.add_series(
            {
                "name": [sheet, top, y],
                "categories": [sheet, top + 1, plot.x, bottom, plot.x],
                "values": [sheet, top + 1, y, bottom, y],
            }
        )
    chart.set_size({"width": 720, "height": 380})
    return chart
