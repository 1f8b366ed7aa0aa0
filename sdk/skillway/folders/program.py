"""Checks that a folder's command can be started."""

import codecs
import errno
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from skillway.config.place import Place
from skillway.hints import quoted

_SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl", ".php", ".go")


def check_program(words: Sequence[str], folder: Path, place: Place) -> None:
    program = words[0]
    if "/" in program:
        _check_executable(folder / program, place)
    elif not shutil.which(program):
        raise place.fault(
            f"there is no program {quoted(program)} on the PATH. {_fix(program, folder)}"
        )
    elif words[1:] and words[1].endswith(_SCRIPT_SUFFIXES) and not words[1].startswith("-"):
        _check_exists(folder / words[1], place)


def _fix(program: str, folder: Path) -> str:
    if (folder / program).is_file():
        return f"For the one in this folder, write ./{program}"
    if " " in program:
        return "In a list, give each word as an item of its own"
    return "Install it, or give its path"


def _check_exists(file: Path, place: Place) -> None:
    if not file.is_file():
        # The cause names the file, so that `dev` watches for it.
        cause = OSError(errno.ENOENT, os.strerror(errno.ENOENT), str(file))
        raise place.fault(f"there is no file {file}") from cause


def _check_executable(file: Path, place: Place) -> None:
    _check_exists(file, place)
    if problem := _why_not_executable(file):
        raise place.fault(f"{file} {problem}") from OSError(errno.ENOEXEC, problem, str(file))


def _why_not_executable(file: Path) -> str | None:
    if not os.access(file, os.X_OK):
        return "is not executable. Run `chmod +x` on it, or put its interpreter before it"
    if not os.access(file, os.R_OK):
        return None
    with file.open("rb") as opened:
        first_line = opened.readline(256)
    if first_line.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "starts with a byte-order mark, which hides its `#!`. Save it as UTF-8 without one"
    if first_line.startswith(b"#!") and first_line.endswith(b"\r\n"):
        return "has Windows line endings (CRLF), which break its `#!` line. Save it with LF"
    return None
