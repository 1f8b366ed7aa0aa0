"""Cuts English and Chinese into the terms that are searched."""

import re
import unicodedata

_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0003ffff"
_RUN = re.compile(rf"[{_UNSPACED}](?:\n?[{_UNSPACED}])*")  # A line may wrap inside a word.
_HYPHENATED = re.compile(r"\b([a-z]+)-\n([a-z]+)")  # One word or two: both are indexed.
_WORD = re.compile(r"[^\W_]+")
# The words of a question are rare in a manual, so that BM25 would take them for telling ones.
_FILLER = re.compile(
    r"\b(?:a|an|and|are|at|be|by|can|do|does|for|from|how|i|if|in|is|it|me|my|of|on|or|s|should"
    r"|that|the|this|to|was|we|what|when|where|which|who|why|with|you)\b"
    r"|为什么|什么|怎么样|怎么办|怎么|怎样|如何|哪些|哪里|请问|[吗呢]"
)


def spaced(text: str) -> str:
    """`text` with spaces between its terms.

    Chinese gives each character and each pair of neighbours, which needs no dictionary.
    """
    text = _folded(text)
    if "-\n" in text:
        text = _HYPHENATED.sub(r"\1 \2 \1\2", text)
    return text if text.isascii() else _RUN.sub(_characters_and_pairs, text)


def query_terms(query: str) -> list[str]:
    telling = _WORD.findall(spaced(_FILLER.sub(" ", _folded(query))))
    return list(dict.fromkeys(telling or _WORD.findall(spaced(query))))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()  # Ligatures and full-width letters too.


def _characters_and_pairs(match: re.Match[str]) -> str:
    run = match[0].replace("\n", "")
    return " ".join(["", *run, *map(str.__add__, run, run[1:]), ""])
