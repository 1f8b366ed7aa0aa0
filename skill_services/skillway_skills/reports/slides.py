"""A report as pptx slides, with charts that can be edited. What overflows goes on another slide."""

import io
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from pptx import Presentation
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE, XL_LEGEND_POSITION
from pptx.enum.text import PP_ALIGN
from pptx.util import Inches, Pt

from skillway import SkillError
from skillway_skills.reports.content import Part, Plot, shown
from skillway_skills.reports.spreadsheet import bare_table
from skillway_skills.rows import Cell

_MAX_SLIDES, _MAX_COLUMNS = 200, 12
_ROWS_A_SLIDE, _LINES_A_SLIDE, _LINE_LENGTH = 12, 12, 75
_TITLE, _TITLE_AND_TEXT, _TITLE_ONLY = 0, 1, 5  # Layouts of the default template.
_LEFT, _TOP, _WIDTH, _HEIGHT = map(Inches, (0.5, 1.6, 9, 5.4))
_CHART_TYPES = {
    "bar": XL_CHART_TYPE.COLUMN_CLUSTERED,
    "line": XL_CHART_TYPE.LINE_MARKERS,
    "pie": XL_CHART_TYPE.PIE,
}


def render(title: str, parts: list[Part]) -> bytes:
    deck = Presentation()
    deck.core_properties.title = title[:255]

    def add_slide(layout: int, heading: str) -> Any:
        if len(deck.slides) >= _MAX_SLIDES:
            raise SkillError(
                "TOO_LARGE", f"That is over {_MAX_SLIDES} slides. Give fewer rows, or write xlsx."
            )
        slide = deck.slides.add_slide(deck.slide_layouts[layout])
        slide.shapes.title.text = heading
        slide.shapes.title.text_frame.paragraphs[0].font.size = Pt(32)
        return slide

    add_slide(_TITLE, title)
    for part in parts:
        if part.paragraphs or not (part.plot or part.show_table):
            for paragraphs in _pages_of_text(part.paragraphs):
                _add_text(add_slide(_TITLE_AND_TEXT, part.heading), paragraphs)
        if part.plot:
            _add_chart(add_slide(_TITLE_ONLY, part.heading), part.plot)
        if part.show_table:
            for start in range(0, len(part.rows) or 1, _ROWS_A_SLIDE):
                rows = part.rows[start : start + _ROWS_A_SLIDE]
                _add_table(add_slide(_TITLE_ONLY, part.heading), part, rows)
    deck.save(file := io.BytesIO())
    return file.getvalue()


def _pages_of_text(paragraphs: list[str]) -> Iterator[list[str]]:
    page: list[str] = []
    room = _LINES_A_SLIDE
    for paragraph in paragraphs:
        for piece in textwrap.wrap(paragraph, _LINES_A_SLIDE * _LINE_LENGTH):
            lines = len(piece) // _LINE_LENGTH + 1
            if page and lines > room:
                yield page
                page, room = [], _LINES_A_SLIDE
            page.append(piece)
            room -= lines
    yield page


def _add_text(slide: Any, paragraphs: list[str]) -> None:
    frame = slide.placeholders[1].text_frame
    frame.text = "\n".join(paragraphs)
    for paragraph in frame.paragraphs:
        paragraph.font.size = Pt(18)


def _add_table(slide: Any, part: Part, rows: Sequence[Sequence[Cell]]) -> None:
    if len(part.columns) > _MAX_COLUMNS:
        raise SkillError(
            "TOO_LARGE", f"A slide holds {_MAX_COLUMNS} columns. Give fewer, or write xlsx."
        )
    lines = [part.columns, *rows]
    shape = slide.shapes.add_table(
        len(lines), len(part.columns), _LEFT, _TOP, _WIDTH, Inches(0.4 * len(lines))
    )
    for row, line in zip(shape.table.rows, lines, strict=True):
        for cell, value, numeric in zip(row.cells, line, part.numeric, strict=True):
            paragraph = cell.text_frame.paragraphs[0]
            paragraph.text, paragraph.font.size = shown(value), Pt(14)
            paragraph.alignment = PP_ALIGN.RIGHT if numeric else PP_ALIGN.LEFT


class _ChartData(CategoryChartData):
    @property
    def xlsx_blob(self) -> bytes:
        """The workbook behind a chart. The library's own makes a formula of a label like "=1+1"."""
        labels = [None, *(category.label for category in self.categories)]
        return bare_table(zip(labels, *([each.name, *each.values] for each in self), strict=True))


def _add_chart(slide: Any, plot: Plot) -> None:
    data: Any = _ChartData()  # type: ignore[no-untyped-call]
    data.categories = plot.labels
    for name, values in plot.series:
        data.add_series(name, values)
    chart = slide.shapes.add_chart(
        _CHART_TYPES[plot.kind], _LEFT, _TOP, _WIDTH, _HEIGHT, data
    ).chart
    chart.font.size, chart.has_title, chart.has_legend = Pt(12), False, True
    chart.legend.position, chart.legend.include_in_layout = XL_LEGEND_POSITION.BOTTOM, False
