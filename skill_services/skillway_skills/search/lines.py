"""Finds the lines that match a pattern, with RE2, which never backtracks."""

from collections.abc import Iterator
from itertools import islice

from skillway import SkillError
from skillway.extras import needs_extra

with needs_extra("search", "code_search"):
    import re2

# At worst, each byte takes each step of the compiled pattern. This many take a few seconds.
_MAX_STEPS = 10**9
_BEFORE, _AFTER = 100, 300  # Bytes of a line that are shown around the start of its match.


class LinePattern:
    def __init__(self, query: str, *, regex: bool, ignore_case: bool) -> None:
        options = re2.Options()
        options.never_nl = options.never_capture = True
        options.case_sensitive, options.log_errors = not ignore_case, False
        source = query.encode() if regex else re2.escape(query.encode())
        try:
            re2.compile(source, options)  # Alone first, so that an error quotes only the query.
            self._pattern = re2.compile(b"(?m)" + source, options)
        except re2.error as error:
            raise _refused(error.args[0].decode(errors="replace")) from None

    def find(self, content: bytes, subject: str, after: int) -> Iterator[tuple[int, str]]:
        """The number of each line that matches, and its text with `after` more lines.

        `subject` names the file in an error.
        """
        if self._pattern.programsize * len(content) > _MAX_STEPS:
            raise SkillError("TOO_LARGE", f"{subject} is too long for this query. Simplify it.")
        content = content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
        number, start, stop = 1, 0, len(content.removesuffix(b"\n"))
        while start < len(content) and (match := self._pattern.search(content, start, stop)):
            at = match.start()
            number += content.count(b"\n", start, at)
            start = content.rfind(b"\n", 0, at) + 1
            lines, ends = zip(*islice(_lines(content, start, at, stop), 1 + after), strict=True)
            yield number, "\n".join(lines)
            number, start = number + 1, ends[0] + 1


def _lines(content: bytes, start: int, at: int, stop: int) -> Iterator[tuple[str, int]]:
    """The text and end of each line from `start`. If long, the first is cut around `at`."""
    while start <= stop:
        end = newline if (newline := content.find(b"\n", at)) >= 0 else stop
        left, right = max(start, at - _BEFORE), min(end, at + _AFTER)
        text = content[left:right].decode(errors="replace")
        yield "…" * (left > start) + text + "…" * (right < end), end
        start = at = end + 1


def _refused(cause: str) -> SkillError:
    return SkillError(
        "INVALID_ARGUMENT",
        f"The query is not a usable regular expression: {cause}. Lookaround and backreferences "
        "are not supported. For plain text, set `regex` to false.",
    )
