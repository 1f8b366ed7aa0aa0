"""Parts reasoning from the answer, where a server leaves it in the text."""

from skillway.chat import REASONING, TEXT

_OPEN, _CLOSE = "<think>", "</think>"
_LONGEST_LEAD = 64


class ThinkTags:
    """Only a tag that opens the reply counts. Either tag may be split across pieces."""

    def __init__(self, *, expected: bool) -> None:
        self._kind = None if expected else TEXT
        self._held = ""

    def feed(self, piece: str) -> list[tuple[str, str]]:
        """The kinds and pieces that are now certain."""
        text, self._held = self._held + piece, ""
        if self._kind is None:
            start = text.lstrip()
            if start.startswith(_OPEN):
                self._kind, text = REASONING, start.removeprefix(_OPEN)
            elif _OPEN.startswith(start) and len(text) < _LONGEST_LEAD:
                self._held = text
                return []
            else:
                self._kind = TEXT
        if self._kind == TEXT:
            return [(TEXT, text)]
        thought, closed, answer = text.partition(_CLOSE)
        if closed:
            self._kind = TEXT
            return [(REASONING, thought), (TEXT, answer)]
        if (at := text.rfind("<")) >= 0 and _CLOSE.startswith(text[at:]):
            thought, self._held = text[:at], text[at:]
        return [(REASONING, thought)]

    def flush(self) -> list[tuple[str, str]]:
        held, self._held = self._held, ""
        return [(self._kind or TEXT, held)]
