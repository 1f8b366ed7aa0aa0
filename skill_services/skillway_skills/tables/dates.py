"""Reads dates as people write them, and spells them as ISO 8601 does."""

import polars as pl

from skillway_skills.tables.cells import Cells
from skillway_skills.tables.hints import DateOrder

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_FIRST = r"\d{4}[-/.年]\d\d?[-/.月]\d\d?日?"
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}"
_SHORT_YEAR = r"\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d|\d\d-\d\d-\d\d"
_NAMED = rf"\d\d?[ -]{_MONTH}[ ,-]+\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
_DAY = f"{_YEAR_FIRST}|{_YEAR_LAST}|{_SHORT_YEAR}|{_NAMED}"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_DATE = rf"(?i)^({_DAY})(?:[T ,]+({_CLOCK}) ?(Z|[+-]\d\d:?\d\d)?)?$"

_CLEAR_FORMATS = ("%Y %m %d", "%d %B %y", "%d %B %Y", "%B %d %Y")
_FORMATS: dict[DateOrder, tuple[str, ...]] = {
    "dmy": ("%d %m %y", "%d %m %Y"),
    "mdy": ("%m %d %y", "%m %d %Y"),
    "ymd": ("%y %m %d",),
}
_CLOCK_FORMATS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%p", "%I:%M%p")


class Dates:
    """A column that may be dates, and what it shows of their order."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self._distinct = cells.texts.drop_nulls().unique()  # Far fewer, as a rule.
        self._days, self._clocks, self._zones = self._distinct.str.extract_groups(
            _DATE
        ).struct.unnest()
        self._unordered = self._days.fill_null("").str.contains(f"^(?:{_YEAR_LAST}|{_SHORT_YEAR})$")

    @property
    def likely(self) -> bool:
        dated = self._where(self._days.is_not_null())
        return dated.sum() * 2 > self.cells.texts.count()

    @property
    def order(self) -> DateOrder | None:
        """The one under which more cells make sense. A two-digit year could be at either end."""
        days = self._days.filter(self._days.str.contains(f"^{_YEAR_LAST}$"))
        day_first, month_first = (_parse(days, _FORMATS[each]).count() for each in ("dmy", "mdy"))
        if day_first == month_first:
            return "dmy" if len(days) and days.str.contains(r"\.").all() else None
        return "dmy" if day_first > month_first else "mdy"

    def unclear(self) -> pl.Series:
        """Which cells depend on the order."""
        return self._where(self._unordered)

    def read(self, order: DateOrder) -> pl.Series:
        ordered, clear = _parse(self._days, _FORMATS[order]), _parse(self._days, _CLEAR_FORMATS)
        days = ordered.zip_with(self._unordered, clear).dt.to_string()
        if self._clocks.count():
            clocks = self._clocks.fill_null("0:00").str.replace(" ", "")
            times = (clocks.str.to_time(each, strict=False) for each in _CLOCK_FORMATS)
            days += "T" + pl.select(pl.coalesce(times)).to_series().dt.to_string("%H:%M:%S%.f")
            days += self._zones.fill_null("")
        values = self.cells.texts.replace_strict(self._distinct, days, return_dtype=pl.String)
        return self.cells.check_read(values, "date")

    def _where(self, of_distinct: pl.Series) -> pl.Series:
        return self.cells.texts.is_in(self._distinct.filter(of_distinct).implode())


def _parse(days: pl.Series, formats: tuple[str, ...]) -> pl.Series:
    words = days.str.replace_all(r"[-/., 年月日]+", " ").str.strip_chars()
    words = words.str.replace(r"(?i)\bsept\b", "Sep")  # As British spreadsheets write it.
    readings = (words.str.to_date(each, strict=False) for each in formats)
    return pl.select(pl.coalesce(readings)).to_series()
