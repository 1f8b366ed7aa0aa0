"""Tells rows of totals from rows of data, so that nothing is counted twice."""

import math
from typing import get_args

import polars as pl

from skillway.hints import quoted
from skillway_skills.tables.cells import Cells
from skillway_skills.tables.hints import Hints, Mark, ambiguous
from skillway_skills.tables.layout import ROW, Body
from skillway_skills.tables.numbers import Numbers

_WORD = r"(?:(?:grand |sub[ -]?)?total[se]?|sum|summe|gesamt|totaal|итого|合计|总计|小计|合計)"


def without_totals(body: Body, hints: Hints, notes: list[str]) -> Body:
    if hints.totals == "keep":
        return body
    cells = body.cells
    labels = _labels(body)
    mentioned = labels.str.contains(f"(?i)(?:^| ){_WORD}(?:$|[ :：])")
    if len(body.names) == 1 or not mentioned.any():
        return body
    # "North total" and "Total sales" may be data, unless the row has a gap where others have none.
    marked = labels.str.contains(f"(?i)^{_WORD} ?[:：]?$")
    for column in map(cells.get_column, body.names):
        if (others := column.filter(~mentioned)).count() > others.null_count():
            marked |= mentioned & column.is_null()
    # Failing that, a sum that fits is grounds to ask, though it may be chance.
    if is_doubtful := not marked.any():
        marked = mentioned
    totals, data = cells.filter(marked), cells.filter(~marked)
    row = totals[ROW][0]
    adds_up = any(_adds_up(data[key], totals[key]) for key in body.names)
    if is_doubtful and not adds_up:
        return body
    if not hints.totals and (is_doubtful or not adds_up):
        doubt = "and could be a total: it is" if is_doubtful else "but could be data: it is not"
        raise ambiguous(
            f"Row {row} is labelled {quoted(labels.filter(marked)[0])}, {doubt} "
            'the sum of the other rows. Set `hints.totals` to "drop" or "keep".'
        )
    notes.append(f"Rows of totals were left out: {len(totals):,}, the first being row {row}.")
    return Body(data, body.names)


def _labels(body: Body) -> pl.Series:
    """Each row's first cell with a word in it, which may come after its numbers."""
    labels = pl.repeat(None, len(body.cells), dtype=pl.String, eager=True)
    for column in map(body.cells.get_column, body.names):
        if labels.has_nulls():
            labels = column.zip_with(labels.is_null() & column.str.contains(r"\p{L}{2}"), labels)
    return labels.fill_null("")


def _adds_up(data: pl.Series, totals: pl.Series) -> bool:
    """Whether the total rows come to the data's sum, or to twice it with subtotals among them."""
    if not totals.str.contains(r"\d").any():
        return False
    parts, wholes = (Numbers(Cells("", each, each)) for each in (data, totals))
    return any(
        (claimed := float(wholes.under(mark).sum()))
        and math.isclose(claimed, times * float(parts.under(mark).sum()), abs_tol=0.005)
        for mark in get_args(Mark)
        for times in ((1, 2) if len(totals) > 1 else (1,))
    )
