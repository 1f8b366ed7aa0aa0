"""What a caller can say about a file, to settle what the file itself leaves open."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt

from skillway import SkillError

Delimiter = Literal[",", ";", "\t", "|"]
Mark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]


class Hints(BaseModel):
    """How to read a file. None is needed until an error asks for it.

    Attributes:
        delimiter: What separates the fields of a text file.
        decimal: The decimal mark. The other one separates thousands.
        date_order: The order of day, month and year in a date such as 01/02/2024.
        header_row: The row with the columns' names, counting from 1. 0 if there is none.
        skip_rows: Rows to leave out, counting from 1 as a spreadsheet does.
        totals: What to do with rows that are labelled as totals or subtotals.
        text_columns: Columns to keep as text, whatever they look like.
        empty_values: What stands for no value among numbers or dates, in any letter case.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    delimiter: Delimiter | None = None
    decimal: Mark | None = None
    date_order: DateOrder | None = None
    header_row: NonNegativeInt | None = None
    skip_rows: tuple[PositiveInt, ...] = ()
    totals: Literal["drop", "keep"] | None = None
    text_columns: tuple[str, ...] = ()
    empty_values: tuple[str, ...] = ("n/a", "#n/a", "na", "nan", "null", "none", "-", "–", "—")


NO_HINTS = Hints()


def ambiguous(message: str) -> SkillError:
    return SkillError("AMBIGUOUS", message)
