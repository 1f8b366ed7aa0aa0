"""Imports that need one of Skillway's extras."""

import contextlib
from collections.abc import Iterator

from skillway.errors import SetupError


@contextlib.contextmanager
def needs_extra(extra: str, subject: str) -> Iterator[None]:
    """Around imports. If one is missing, the error names the command that installs it."""
    try:
        yield
    except ImportError as error:
        raise SetupError(
            f"{subject} needs a library that is not installed. "
            f'In a clone of Skillway: pip install ".[{extra}]"'
        ) from error
