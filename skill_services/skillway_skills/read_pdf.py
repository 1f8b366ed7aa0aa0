"""Reads the text of a PDF, page by page."""

import re
from typing import Annotated

from pydantic import BaseModel, ByteSize, Field

from skillway import BlockingContext, Effects, SkillError, skill
from skillway.durations import Duration
from skillway.hints import quoted
from skillway_skills.bounds.allowance import OutputSize, clip, seconds_for
from skillway_skills.files.root import Root, label
from skillway_skills.pdf.reading import LAST, read_pages


class Settings(Root):
    """Where the files are, and how much of one to read.

    Attributes:
        timeout: For one call.
        max_size: The most text that is returned.
    """

    timeout: Duration = 10
    max_size: OutputSize = ByteSize(50_000)


class Page(BaseModel):
    page: int
    text: str


class Document(BaseModel):
    """The text of a PDF.

    Attributes:
        pages: In the document's order. A blank or scanned page has empty text.
        page_count: Of the whole document.
        truncated: Whether the size limit was reached. Ask again for the pages after these.
    """

    pages: list[Page]
    page_count: int
    truncated: bool


@skill(
    version="1.0.0", effects=Effects.READ_ONLY, tags=["files"], settings=Settings, max_concurrency=4
)
def read_pdf(
    ctx: BlockingContext, path: str, pages: Annotated[str, Field(max_length=500)] = "1-"
) -> Document:
    """Read the text of a PDF file, page by page.

    Args:
        path: The file, from the root folder.
        pages: Which pages, counted from 1, as in "3", "1-5,8" or "10-". All by default.
    """
    settings: Settings = ctx.settings
    ranges = [_range(part) for part in pages.split(",")]
    seconds = seconds_for(ctx, settings.timeout)
    found = read_pages(settings.read(path), ranges, settings.max_size, label(path), seconds)
    kept = [Page(page=number, text=text) for number, text in found.pages.items()]
    truncated = sum(len(page.text.encode()) for page in kept) > settings.max_size
    if truncated and len(kept) > 1:
        kept.pop()  # Whole pages, so that the caller can go on from the next.
    kept[0].text = clip(kept[0].text, settings.max_size)
    return Document(pages=kept, page_count=found.page_count, truncated=truncated)


def _range(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"(\d+)(?: *(-) *(\d+)?)?", text.strip()):
        first = int(match[1])
        last = int(match[3] or LAST) if match[2] else first
        if 1 <= first <= last:
            return first, last
    raise SkillError(
        "INVALID_ARGUMENT",
        f'{quoted(text)} is not a page or a range. Count from 1, as in "3", "1-5,8" or "10-".',
    )
