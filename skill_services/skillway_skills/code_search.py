"""Finds the lines of source files that match a text or a regular expression."""

from fnmatch import fnmatchcase
from itertools import islice
from typing import Annotated

from pydantic import BaseModel, Field

from skillway import BlockingContext, Effects, SkillError, skill
from skillway_skills.bounds.allowance import time_check
from skillway_skills.files.root import label
from skillway_skills.search.folder import Folder, first_few
from skillway_skills.search.lines import LinePattern


class Match(BaseModel):
    """A line that matches.

    Attributes:
        path: From the root folder.
        line: Counted from 1.
        text: The line, and any `lines_after` it. A long one is cut, and "…" shows where.
    """

    path: str
    line: int
    text: str


class Matches(BaseModel):
    """What a search found.

    Attributes:
        matches: File by file.
        truncated: Whether it stopped early, at `max_matches` or its time limit. Narrow it.
        skipped: Why some files could not be searched. Binary files are not listed.
    """

    matches: list[Match]
    truncated: bool
    skipped: list[str]


@skill(version="1.0.0", effects=Effects.READ_ONLY, tags=["files", "search"], settings=Folder)
def code_search(
    ctx: BlockingContext,
    query: Annotated[str, Field(min_length=1, max_length=1000)],
    regex: bool = False,
    ignore_case: bool = False,
    path: str = ".",
    glob: Annotated[str, Field(min_length=1, max_length=200)] = "*",
    max_matches: Annotated[int, Field(ge=1, le=1000)] = 50,
    lines_after: Annotated[int, Field(ge=0, le=30)] = 0,
) -> Matches:
    """Find the lines that contain a text, in the files of a folder, like grep.

    Args:
        query: What to find, within one line.
        regex: Whether `query` is a regular expression, in RE2's syntax.
        ignore_case: Whether upper and lower case are the same.
        path: The folder or file to search, from the root folder.
        glob: Only files whose name or path fits this, as in "*.py" or "src/*.ts".
        max_matches: The most matches to return.
        lines_after: How many of the following lines to add to each, as for a function's body.
    """
    if "\n" in query:
        raise SkillError("INVALID_ARGUMENT", "The query has several lines. Search for one of them.")
    folder: Folder = ctx.settings
    pattern = LinePattern(query, regex=regex, ignore_case=ignore_case)
    has_time = time_check(ctx, folder.timeout)
    matches: list[Match] = []
    skipped: list[str] = []
    for file in folder.walk(path):
        if len(matches) > max_matches or not has_time():
            break
        name = folder.name(file)
        try:
            if _fits(name, glob) and b"\0" not in (content := folder.read(name)):
                lines = pattern.find(content, label(name), lines_after)
                found = islice(lines, max_matches + 1 - len(matches))
                matches += (Match(path=name, line=line, text=text) for line, text in found)
        except SkillError as error:
            skipped.append(error.message)
    truncated = len(matches) > max_matches or not has_time()
    return Matches(matches=matches[:max_matches], truncated=truncated, skipped=first_few(skipped))


def _fits(name: str, glob: str) -> bool:
    # `*` spans folders here, so `**/` adds nothing but a slash that must not be required.
    glob = glob.removeprefix("./").replace("**/", "*")
    return fnmatchcase(name, glob) or fnmatchcase(name.rpartition("/")[2], glob)
