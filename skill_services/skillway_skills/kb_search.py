"""Finds the passages of a folder's documents that best fit a question."""

import time
from typing import Annotated

from pydantic import BaseModel, Field

from skillway import BlockingContext, Effects, skill
from skillway_skills.bounds.allowance import time_check
from skillway_skills.search.folder import Folder, first_few
from skillway_skills.search.index import Index


class Result(BaseModel):
    """A passage and its source.

    Attributes:
        path: The document, from the root folder.
        line: Where the passage starts in a text file, counted from 1. Null in a PDF.
        page: Its page in a PDF, counted from 1. Null in a text file.
        heading: The Markdown heading above it, if any.
        text: The passage.
        score: Higher is better. It compares only the results of one search.
    """

    path: str
    line: int | None
    page: int | None
    heading: str
    text: str
    score: float


class Results(BaseModel):
    """What a search found.

    Attributes:
        results: The best first. Empty if no passage has a word of the query.
        skipped: Why some documents could not be searched.
    """

    results: list[Result]
    skipped: list[str]


@skill(version="1.0.0", effects=Effects.READ_ONLY, tags=["files", "search"], settings=Folder)
def kb_search(
    ctx: BlockingContext,
    query: Annotated[str, Field(min_length=1, max_length=1000)],
    top_k: Annotated[int, Field(ge=1, le=50)] = 5,
) -> Results:
    """Search the documents by keywords, and return the best passages with their sources.

    Args:
        query: A question or keywords, in the language of the documents: English or Chinese.
        top_k: The most passages to return.
    """
    index: Index = ctx.state
    skipped = index.refresh(time_check(ctx, ctx.settings.timeout))
    results = [Result(**found) for found in index.search(query, top_k)]
    return Results(results=results, skipped=first_few(skipped))


@kb_search.on_start
def build_index(settings: Folder) -> Index:
    index, deadline = Index(settings), time.monotonic() + settings.timeout
    index.refresh(lambda: time.monotonic() < deadline)
    return index


@kb_search.on_stop
def close_index(state: Index) -> None:
    state.close()
