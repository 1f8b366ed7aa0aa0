"""Reads numbers as people write them: 1,234.5, 1.234,5, 1 234,5, (20), 20-, $5 and 12%."""

import re

import polars as pl

from skillway_skills.tables.cells import Cells
from skillway_skills.tables.hints import Mark

_UNIT = r"[A-Z]{0,2}\p{Sc}|%|元|USD|EUR|GBP|CHF|JPY|CNY|RMB|kg|km|pcs"
_MONEY_AND_PERCENT = r"\p{Sc}.*%"
_PLAIN = r"^-?[0-9]+(?:[.,][0-9]+)?$"
# Digits that name something: 007, a card or telephone number. As numbers they would change.
_LONG = r"-?(?:[0-9]{16,}|[0-9]{1,3}(?:[,. '’][0-9]{3}){5,})"
_CODE = rf"^(?:0[0-9]+|{_LONG}|\+[0-9]{{7,}}|0[0-9][0-9 .-]*[ -][0-9]+)$"
_IP_ADDRESS = r"^(?:(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])(?:\.|$)){4}$"
_TELEPHONE = re.compile(r"(?i)phone|telefon|(?<![a-z])(tel|mobile|fax)(?![a-z])|电话|手机")
_SPACED = r"^[0-9]+(?:[ .][0-9]+){2,}$"


def _all_are(texts: pl.Series, pattern: str) -> bool:
    return bool(texts.head(20).str.contains(pattern).all() and texts.str.contains(pattern).all())


def _pattern(point: str, comma: str) -> str:
    # Groups of two are Indian. An exponent needs a sign or a fraction, since 12E3 is a part number.
    grouped = (
        rf"[1-9][0-9]{{0,2}}(?:[{comma} '’][0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    )
    whole = grouped if comma == "," else grouped.partition("|")[0]
    fraction = rf"[{point}][0-9]+(?:[eE][+-]?[0-9]+)?"
    return rf"^[+-]?(?:(?:[0-9]+|{whole})(?:{fraction}|[eE][+-][0-9]+)?|{fraction})$"


_PATTERNS: dict[Mark, str] = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class Numbers:
    """A column that may be numbers, and what it shows of its decimal mark."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self._bare, self._units = cells.texts, pl.Series(dtype=pl.String)
        if not cells.texts.str.contains(_PLAIN).all():  # Most are, and need less work.
            texts = cells.texts.str.normalize("NFKC").str.replace("[−–]", "-")
            self._units = texts.str.extract(f"({_UNIT})")
            self._bare = (
                texts.str.replace(rf"^([-+(]?)(?:{_UNIT}) ?", "$1")
                .str.replace(rf" ?(?:{_UNIT})(\)?)$", "$1")
                .str.replace(r"^\((.*)\)$|^(.*)-$", "-$1$2")
                .zip_with(~texts.str.contains(_MONEY_AND_PERCENT).fill_null(False), texts)
            )
        self._fits = {mark: self._bare.str.contains(each) for mark, each in _PATTERNS.items()}

    @property
    def likely(self) -> bool:
        fitting = (self._fits["."] | self._fits[","]).sum()
        if fitting * 2 <= self._bare.count() or self._bare.str.contains(_CODE).any():
            return False
        texts = self.cells.texts
        is_dialled = _TELEPHONE.search(self.cells.name) and texts.str.contains(_SPACED).any()
        return not (is_dialled or (self.unit is None and _all_are(texts, _IP_ADDRESS)))

    @property
    def mark(self) -> Mark | None:
        """The one under which more cells make sense."""
        point, comma = self._fits["."].sum(), self._fits[","].sum()
        return None if point == comma else "." if point > comma else ","

    @property
    def unit(self) -> str | None:
        return next(iter(self._units.drop_nulls()), None)

    def under(self, mark: Mark) -> pl.Series:
        """The values if `mark` is the decimal mark, with null for a cell that then has none."""
        digits = self._bare
        if not (fits := self._fits[mark]).all():
            digits = digits.set(~fits.fill_null(False), None)
        if digits.str.contains(separator := rf"[^0-9eE+{mark}-]").any():
            digits = digits.str.replace_all(separator, "")
        if mark == ",":
            digits = digits.str.replace(",", ".", literal=True)
        if self.unit == "%":
            digits += "e-2"  # Exact, as dividing is not.
        values = digits.cast(pl.Float64, strict=False)
        return values.set(values.is_infinite().fill_null(False), None)

    def unclear(self, separators: str) -> pl.Series:
        """Which cells have one of `separators`, and so depend on the mark."""
        return self._bare.str.contains(f"[{separators}]") & self._fits["."]

    def read(self, mark: Mark) -> pl.Series:
        values = self.cells.check_read(self.under(mark), "number")
        if self.unit:
            # A bare 5 among dollars is dollars, but among percentages it could be 5% or 500%.
            other = (
                self._units.ne_missing(self.unit) if self.unit == "%" else self._units != self.unit
            )
            if (other := other & (values != 0)).any():
                raise self.cells.refuse(other, f"among values in {self.unit}", "Use one unit")
        whole = ((values % 1 == 0) & (values.abs() <= 2**53)).all()
        return values.cast(pl.Int64) if whole else values
