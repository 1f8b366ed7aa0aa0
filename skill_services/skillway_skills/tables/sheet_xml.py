"""Looks in the XML of an xlsx sheet for what calamine would get wrong without a word.

It uses patterns, since a second full parse would take several times as long as calamine's.
"""

import io
import posixpath
import re
import zipfile
from xml.etree import ElementTree

import polars as pl

from skillway import SkillError
from skillway_skills.tables.grid import check_extent

Padding = dict[tuple[int, int], int]

_TAG = r"<(?:\w+:)?"
_FORMULA = rf"{_TAG}f\b[^>]*(?:/>|>[^<]*<[^>]*>)\s*"
_NO_VALUE = rf"(?:{_TAG}v\s*/>|{_TAG}v></|</(?:\w+:)?c>)"


def inspect_sheet(data: bytes, name: str) -> Padding:
    """Refuse a sheet that cannot be read truly, and find the cells that show 7 as 007.

    Returns how many digits each of those shows, by its row and column from 0.
    """
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        source, digits = archive.read(_member(archive, name)), _padded_styles(archive)
    xml = pl.Series([source.decode(errors="replace")])
    _check_formulas(xml, name)

    tags = xml.str.extract_all(rf"{_TAG}c\s[^>]*[^/>]>").item()  # Of the cells with content.
    letters, numbers = tags.str.extract_groups(r"""\sr=["']([A-Za-z]+)(\d+)""").struct.unnest()
    known = {each: _column_number(each) for each in letters.drop_nulls().unique()}
    rows = numbers.cast(pl.Float64).clip(upper_bound=1e15).cast(pl.Int64)
    check_extent(rows.max() or 0, max(known.values(), default=0), len(source))
    if not digits:
        return {}
    cells = zip(rows, letters, tags.str.extract(r"""\ss=["'](\d+)"""), strict=True)
    return {(row - 1, known[at] - 1): digits[style] for row, at, style in cells if style in digits}


def _check_formulas(xml: pl.Series, name: str) -> None:
    pending = xml.str.extract_all(rf"{_TAG}c\s[^>]*>\s*{_FORMULA}{_NO_VALUE}").item()
    # A formula whose result is empty text has the type "str", and is not at fault.
    if len(pending := pending.filter(~pending.str.contains('t="str"'))):
        cell = pending.str.extract(r'\sr="(\w+)"')[0]
        raise SkillError(
            "NOT_CALCULATED",
            f"The formula in cell {cell} of sheet {name!r} has no saved result. "
            "Open the file in a spreadsheet program and save it.",
        )


def _member(archive: zipfile.ZipFile, name: str) -> str:
    workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    sheet = next(each for each in workbook.iterfind(".//{*}sheet") if each.get("name") == name)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return posixpath.join("xl", target).lstrip("/")


def _padded_styles(archive: zipfile.ZipFile) -> dict[str, int]:
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    digits = {
        each.get("numFmtId"): len(code)
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
        if re.fullmatch("0{2,30}", code := each.get("formatCode", ""))
    }
    formats = (each.get("numFmtId") for each in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(index): digits[each] for index, each in enumerate(formats) if each in digits}


def _column_number(letters: str) -> int:
    digits = (ord(letter) - ord("A") + 1 for letter in reversed(letters.upper()[:7]))
    return sum(digit * 26**place for place, digit in enumerate(digits))
