"""A PDF's pages as text, or the reason why it has none."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from skillway import SkillError
from skillway.extras import needs_extra
from skillway_skills.bounds.isolation import isolated

with needs_extra("pdf", "Reading a PDF"):
    from skillway_skills.pdf.extraction import extract

LAST = sys.maxsize
_PROBLEMS = {
    "ENCRYPTED": "has a password. Save a copy without one.",
    "CORRUPT": "is damaged, or is not a PDF. Save it again, or use another copy.",
}


@dataclass(frozen=True)
class Text:
    page_count: int
    pages: dict[int, str]


def read_pages(
    data: bytes, ranges: Sequence[tuple[int, int]], max_size: int, subject: str, seconds: float
) -> Text:
    """The pages in `ranges`, up to and with the one that passes `max_size` bytes."""
    if not data:
        raise SkillError("EMPTY", f"{subject} is empty. Save it again, or use another copy.")
    found = isolated(extract, data, ranges, max_size, subject=subject, seconds=seconds)
    if problem := found.get("problem"):
        raise SkillError(problem, f"{subject} {_PROBLEMS[problem]}")
    text = Text(found["count"], dict(found["pages"]))
    if (furthest := max(first for first, _ in ranges)) > text.page_count:
        raise SkillError(
            "OUT_OF_RANGE", f"{subject} has no page {furthest}: it ends at {text.page_count}."
        )
    if not any(text.pages.values()):
        raise SkillError(
            "NO_TEXT",
            f"{subject} has no text on the pages read. If it is a scan, run OCR on it first.",
        )
    return text
