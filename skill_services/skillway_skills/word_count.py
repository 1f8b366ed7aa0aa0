"""Counts words, in scripts that put spaces between them and in those that do not."""

import re

from pydantic import BaseModel

from skillway import Effects, skill

_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# A word starts at a letter or digit, and takes whatever is attached: "don't" and "3.14" are one.
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_][^\s{_UNSPACED}]*")


class Count(BaseModel):
    words: int


@skill(version="1.0.0", effects=Effects.READ_ONLY, tags=["text"])
def word_count(text: str) -> Count:
    """Count the words in a text.

    A Chinese or Japanese character counts as one word. Punctuation on its own counts as none.

    Args:
        text: The text to count.
    """
    return Count(words=sum(1 for _ in _WORD.finditer(text)))
