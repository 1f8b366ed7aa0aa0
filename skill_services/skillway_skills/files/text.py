"""Turns bytes into text, in the encoding that the caller names."""

import codecs
from typing import Annotated

from pydantic import AfterValidator

from skillway import SkillError

# Python's codecs that no file is saved in. They can take quadratic time, or yield half a character.
_NOT_FOR_FILES = {"idna", "punycode", "raw-unicode-escape", "undefined", "unicode-escape", "utf-7"}


def _check_encoding(name: str) -> str:
    try:
        if codecs.lookup(name).name not in _NOT_FOR_FILES and "a".encode(name):
            return name
    except LookupError:
        pass
    raise ValueError("there is no such encoding; try utf-8, utf-16, cp1252 or gb18030")


Encoding = Annotated[str, AfterValidator(_check_encoding)]


def decode(data: bytes, encoding: str, subject: str) -> str:
    """The text, without a byte-order mark. `subject` names the file in an error."""
    try:
        text = data.decode(encoding)
        if "\0" in text:
            raise UnicodeError("it holds NUL characters")
    except UnicodeError as error:
        raise SkillError(
            "NOT_TEXT",
            f"{subject} is not {encoding} text ({error}). If it is text, give its `encoding`: "
            'utf-16 for Excel\'s "Unicode Text", cp1252 for Western Windows, gb18030 for Chinese.',
        ) from None
    return text.removeprefix("\ufeff")
