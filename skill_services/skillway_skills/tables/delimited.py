"""Turns the text of a CSV or TSV file into a grid."""

import csv
import io
import re
from itertools import groupby, islice
from typing import get_args

import polars as pl

from skillway import SkillError
from skillway_skills.tables.grid import Grid, check_extent
from skillway_skills.tables.hints import Delimiter, ambiguous

_SAMPLE_CHARS, _SAMPLE_ROWS = 100_000, 60


def read_delimited(text: str, delimiter: str | None) -> Grid:
    text = io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
    if not text.endswith("\n"):
        text += "\n"
    if re.match(r"(?i)\s*(<[!?]|<html|<table|%PDF|\[\s*\{|\{\s*\")", text):
        raise SkillError(
            "NOT_A_TABLE",
            "It is HTML, XML, JSON or PDF, whatever its name. Save it as CSV or xlsx.",
        )
    if declared := re.match(r'"?sep=([,;\t|])"?[,;\t]*(?=\n)', text):  # Excel's convention.
        text, delimiter = text[declared.end() :], delimiter or declared[1]
    delimiter = delimiter or _find_delimiter(text[:_SAMPLE_CHARS])

    # Polars is ten times faster than `csv`, but is given only text whose quoting is regular.
    field = rf'(?:"[^"]*")+|[^"{delimiter}\n]*'
    if not pl.Series([text]).str.contains(rf"^(?:(?:{field})[{delimiter}\n])*$").item():
        text = _requoted(text, delimiter)
    widths = _widths(data := text.encode(), delimiter)
    width = widths.sort()[-1]
    check_extent(len(widths), width, len(text))
    header = delimiter.join(map(str, range(width))) + "\n"
    cells = pl.read_csv(header.encode() + data, separator=delimiter, infer_schema=False)
    return Grid(cells, widths, usual_point=delimiter == ",")


def _find_delimiter(sample: str) -> str:
    """The one that splits the longest run of rows evenly: a decimal comma misses the header."""

    def longest_run(delimiter: str) -> int:
        rows = csv.reader(io.StringIO(sample), delimiter=delimiter, skipinitialspace=True)
        widths = islice((len(row) for row in rows if "".join(row).strip()), _SAMPLE_ROWS)
        return max((len(list(run)) for width, run in groupby(widths) if width > 1), default=0)

    runs: dict[str, int] = {each: longest_run(each) for each in get_args(Delimiter)}
    best, second, *_ = sorted(runs, key=lambda each: -runs[each])
    if runs[best] and runs[best] == runs[second]:
        raise ambiguous(f"Both {best!r} and {second!r} could separate it. Set `hints.delimiter`.")
    return best


def _widths(data: bytes, delimiter: str) -> pl.Series:
    """The number of fields in each row, which polars does not tell."""
    marks = data.translate(None, bytes(set(range(256)) - set(f'{delimiter}"\n'.encode())))
    unquoted = b"".join(marks.split(b'"')[::2])
    return pl.Series(unquoted.decode().split("\n")[:-1]).str.len_bytes() + 1


def _requoted(text: str, delimiter: str) -> str:
    """With regular quoting, for a file that has `5" nails`, or a space before a quote."""
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    writer = csv.writer(regular := io.StringIO(), delimiter=delimiter, lineterminator="\n")
    line = 0
    try:
        for row in rows:
            writer.writerow(row)
            line = rows.line_num
    except csv.Error as error:
        raise SkillError(
            "CORRUPT",
            f"A quote on line {line + 1} does not close at the end of its field ({error}). "
            'Close it, and write any quote inside it as "".',
        ) from None
    return regular.getvalue()
