"""Cuts a document into passages that know where they came from."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

from skillway_skills.files.root import Root, label
from skillway_skills.text_splitter import text_splitter

MAX_CHARS = 1000
_MARKDOWN = (".md", ".markdown", ".mdx")
SUFFIXES = (*_MARKDOWN, ".txt", ".rst", ".pdf")

# Fenced code is matched only to pass over it: a comment there looks like a heading.
_HEADING = re.compile(r"^(```+|~~~+).*?(?:^\1|\Z)|^#{1,6} +(?P<title>[^\n]*)", re.M | re.S)


@dataclass(frozen=True)
class Passage:
    text: str
    heading: str = ""
    line: int | None = None
    page: int | None = None


def read_passages(root: Root, name: str, seconds: float) -> list[Passage]:
    """Raises `SkillError` if the file cannot be read, and `SetupError` without the `pdf` extra."""
    suffix = PurePath(name).suffix.lower()
    if suffix != ".pdf":
        text = root.read_text(name).replace("\r\n", "\n")
        return list(_by_line(_sections(text) if suffix in _MARKDOWN else iter([("", text)])))

    from skillway_skills.pdf.reading import LAST, read_pages

    pages = read_pages(root.read(name), [(1, LAST)], LAST, label(name), seconds).pages
    return [
        Passage(chunk.strip(), page=number)
        for number, text in pages.items()
        for chunk in text_splitter(text, MAX_CHARS).chunks
    ]


def _sections(text: str) -> Iterator[tuple[str, str]]:
    heading, start = "", 0
    for match in _HEADING.finditer(text):
        if match["title"]:
            yield heading, text[start : match.start()]
            heading, start = match["title"].strip()[:200], match.start()
    yield heading, text[start:]


def _by_line(sections: Iterator[tuple[str, str]]) -> Iterator[Passage]:
    line = 1
    for heading, section in sections:
        for chunk in text_splitter(section, MAX_CHARS).chunks:
            if text := chunk.strip():
                yield Passage(text, heading, line + chunk.count("\n", 0, chunk.index(text[0])))
            line += chunk.count("\n")
