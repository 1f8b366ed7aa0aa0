"""What a search leaves out, and how it says so."""

from collections.abc import Sequence

from skillway.durations import Duration
from skillway_skills.files.root import Root

_NAMED = 10


class Folder(Root):
    """The settings of a search.

    Attributes:
        hide: As for any root, and by default the folders that tools fill as well.
        timeout: When a search stops reading files, and answers with what it has.
    """

    hide: tuple[str, ...] = (
        *Root.model_fields["hide"].default,
        *(".venv", "venv", "node_modules", "__pycache__", ".*_cache"),
    )
    timeout: Duration = 10


def first_few(reasons: Sequence[str]) -> list[str]:
    more = [f"And {len(reasons) - _NAMED:,} more."] if len(reasons) > _NAMED else []
    return [*reasons[:_NAMED], *more]
