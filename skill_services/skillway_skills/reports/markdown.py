"""A report as Markdown. Its charts are files beside it, as most viewers refuse inline images."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from skillway_skills.reports.content import Part, shown
from skillway_skills.reports.svg import draw

# Inline markup, what GitHub would turn into a link, and what opens a list at the start of a line.
_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~#$@]|:(?=\S)|(?<=www)\.|^[-+=](?!\d)|(?<=\d)[.)](?= |$)")


def render(title: str, parts: list[Part], stem: str) -> tuple[bytes, dict[str, bytes]]:
    """The page, and its images by name."""
    blocks, images = [f"# {_escape(title)}"], dict[str, bytes]()
    for part in parts:
        blocks += [f"## {_escape(part.heading)}", *map(_escape, part.paragraphs)]
        if part.plot:
            images[name := f"{stem}-chart-{len(images) + 1}.svg"] = draw(part.plot)
            blocks.append(f"![{_escape(part.heading)}]({quote(name)})")
        if part.show_table:
            blocks.append("\n".join(_table(part)))
    return ("\n\n".join(blocks) + "\n").encode(), images


def _table(part: Part) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    yield line(map(_escape, part.columns))
    yield line("---:" if numeric else "---" for numeric in part.numeric)
    for row in part.rows:
        yield line(_escape(shown(cell)) for cell in row)


def _escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)
