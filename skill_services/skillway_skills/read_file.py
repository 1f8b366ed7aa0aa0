"""Reads a text file under the root folder."""

import io
from typing import Annotated

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from skillway import BlockingContext, Effects, SkillError, skill
from skillway_skills.files.root import Root, label
from skillway_skills.files.text import Encoding


class Passage(BaseModel):
    """A file's text, or part of it.

    Attributes:
        lines: How many lines the whole file has.
        next_offset: The `offset` that continues a text that was cut, or null if it was not.
    """

    text: str
    lines: int
    next_offset: int | None


@skill(version="1.0.0", effects=Effects.READ_ONLY, tags=["files"], settings=Root)
def read_file(
    ctx: BlockingContext,
    path: str,
    encoding: Encoding = "utf-8",
    first_line: PositiveInt = 1,
    last_line: PositiveInt | None = None,
    offset: NonNegativeInt = 0,
    limit: Annotated[int, Field(ge=1, le=2_000_000)] = 100_000,
) -> Passage:
    """Read a text file, or some of its lines.

    Args:
        path: From the root folder.
        encoding: Such as utf-16, cp1252 or gb18030.
        first_line: The first line to read, counting from 1.
        last_line: The last line to read. By default, the file's last.
        offset: How many characters of those lines to skip.
        limit: The most characters to return.
    """
    # Not `splitlines`, which also breaks at form feeds, and so counts unlike an editor.
    lines = io.StringIO(ctx.settings.read_text(path, encoding), newline="").readlines()
    if not lines:
        raise SkillError("EMPTY", f"{label(path)} is empty.")
    if not (text := "".join(lines[first_line - 1 : last_line])):
        raise SkillError(
            "OUT_OF_RANGE",
            f"{label(path)} has lines 1 to {len(lines)}. "
            "Give a `first_line` among them, and no later than `last_line`.",
        )
    end = offset + limit
    return Passage(
        text=text[offset:end], lines=len(lines), next_offset=end if end < len(text) else None
    )
