"""Cuts a text into chunks at its natural boundaries."""

from typing import Annotated

from pydantic import BaseModel, Field

from skillway import Effects, skill

_PARAGRAPHS = ("\n\n", "\r\n\r\n")
_SENTENCES = (". ", "! ", "? ", ".\n", "。", "！", "？")
_WORDS = (" ", "\n", "\t")


class Chunks(BaseModel):
    """The pieces of a text.

    Attributes:
        chunks: In order. Joined, they are exactly the text.
    """

    chunks: list[str]


@skill(version="1.0.0", effects=Effects.READ_ONLY, tags=["text"])
def text_splitter(text: str, max_chars: Annotated[int, Field(ge=1)] = 1000) -> Chunks:
    """Split a text into chunks, at paragraphs where it can, else sentences, else words.

    Args:
        text: The text to split.
        max_chars: The longest that a chunk may be.
    """
    chunks, start = [], 0
    while len(text) - start > max_chars:
        end = _best_cut(text, start, start + max_chars)
        chunks.append(text[start:end])
        start = end
    return Chunks(chunks=[*chunks, text[start:]] if text else [])


def _best_cut(text: str, start: int, limit: int) -> int:
    # A better kind of boundary is not worth a chunk that is less than half full.
    halfway = (start + limit) // 2
    for marks, earliest in ((_PARAGRAPHS, halfway), (_SENTENCES, halfway), (_WORDS, start)):
        ends = [at + len(mark) for mark in marks if (at := text.rfind(mark, earliest, limit)) >= 0]
        if ends:
            return max(ends)
    return limit
