"""Gives each column its type. A column is what most of its cells are, and then all must be."""

import re
from collections.abc import Iterable
from typing import Literal, TypeVar

import polars as pl

from skillway.hints import quoted
from skillway_skills.rows import check_columns
from skillway_skills.tables.cells import Cells
from skillway_skills.tables.dates import Dates
from skillway_skills.tables.grid import Grid
from skillway_skills.tables.hints import Hints
from skillway_skills.tables.layout import ROW, Body
from skillway_skills.tables.numbers import Numbers

Kind = Literal["text", "number", "date", "boolean"]
# Not a data frame, since polars would read a name such as "*" or "^a$" as a pattern.
Columns = dict[str, pl.Series]
T = TypeVar("T")

_SAMPLE = 500
_DOUBTS = {
    "decimal": ("whose separator could mark decimals or thousands", '"." or ","'),
    "date_order": ("whose parts could be in another order", '"dmy", "mdy" or "ymd"'),
}


def by_position(columns: Iterable[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame({str(index): each for index, each in enumerate(columns)})


def read_columns(
    body: Body, grid: Grid, hints: Hints, notes: list[str]
) -> tuple[Columns, list[Kind]]:
    check_columns(hints.text_columns, body.names.values())
    readers = {
        key: _reader(Cells(name, body.cells[key], body.cells[ROW]), hints, notes)
        for key, name in body.names.items()
    }
    # A column that leaves a convention open follows the others, if they agree.
    mark = _agreed(each.mark for each in readers.values() if isinstance(each, Numbers))
    order = _agreed(each.order for each in readers.values() if isinstance(each, Dates))
    doubted = "," if grid.usual_point and mark != "," else ".,"

    columns: Columns = {}
    kinds: list[Kind] = []
    for key, reader in readers.items():
        name = body.names[key]
        if isinstance(reader, Numbers):
            own = hints.decimal or grid.marks.get(key) or reader.mark
            if not own and (unclear := reader.unclear(doubted)).any():
                notes.append(_borrowed(reader.cells, unclear, "decimal", mark))
            columns[name] = reader.read(own or mark or ".")
            kinds.append("number")
            notes += _remarks(name, reader.unit, columns[name])
        elif isinstance(reader, Dates):
            stated = hints.date_order or reader.order
            if not stated and (unclear := reader.unclear()).any():
                notes.append(_borrowed(reader.cells, unclear, "date_order", order))
            columns[name] = reader.read(stated or order or "ymd")
            kinds.append("date")
        else:
            columns[name] = reader
            kinds.append("boolean" if reader.dtype == pl.Boolean else "text")
    return columns, kinds


def _reader(cells: Cells, hints: Hints, notes: list[str]) -> Numbers | Dates | pl.Series:
    texts = cells.texts
    if cells.name not in hints.text_columns and texts.count():
        empty = texts.is_in(_spellings(texts, hints.empty_values)).fill_null(False)
        values = Cells(cells.name, texts.set(empty, None) if empty.any() else texts, cells.rows)
        # A sample spares a long column of words from being parsed as numbers and as dates.
        filled = values.texts.drop_nulls()
        sample = Cells(cells.name, filled.gather_every(len(filled) // _SAMPLE + 1), cells.rows)
        for kind in (Numbers, Dates):
            if kind(sample).likely and (reader := kind(values)).likely:
                if empty.any():
                    notes.append(
                        f"In column {quoted(cells.name)}, {cells.first(empty)} and any like it "
                        f"were read as null: {empty.sum():,} in all."
                    )
                return reader
        if texts.str.contains("(?i)^(true|false)$").all():
            return texts.str.to_lowercase() == "true"
    if not texts.str.contains(r"[^\x00-\x7f]").any():
        return texts
    # Labels that look the same must compare as the same.
    return texts.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)


def _spellings(texts: pl.Series, words: tuple[str, ...]) -> list[str]:
    """The ways in which the column writes any of the words, whatever their letter case."""
    longest = max((len(word.encode()) for word in words), default=0)
    short = texts.filter(texts.str.len_bytes() <= longest).unique()
    return short.filter(short.str.to_lowercase().is_in([w.lower() for w in words])).to_list()


def _agreed(opinions: Iterable[T | None]) -> T | None:
    distinct = set(opinions) - {None}
    return distinct.pop() if len(distinct) == 1 else None


def _borrowed(cells: Cells, unclear: pl.Series, hint: str, convention: str | None) -> str:
    """A note that the other columns settled a doubt. If they did not, the caller must."""
    doubt, choices = _DOUBTS[hint]
    if convention is None:
        raise cells.refuse(unclear, doubt, f"Set `hints.{hint}` to {choices}")
    return (
        f"Column {quoted(cells.name)} has {cells.first(unclear)}, {doubt}. It was read like the "
        f'other columns, as if `hints.{hint}` were "{convention}".'
    )


def _remarks(name: str, unit: str | None, values: pl.Series) -> Iterable[str]:
    if unit:
        meaning = "percentages, given as fractions" if unit == "%" else f"values in {unit}"
        yield f"Column {quoted(name)} holds {meaning}."
    if re.search(r"(?i)(\b|_)date(\b|_)|日期", name) and values.is_between(20_000, 80_000).all():
        yield (
            f"Column {quoted(name)} seems to hold a spreadsheet's day numbers, and they were left "
            "as numbers. Format the cells as dates, and save the file again."
        )
