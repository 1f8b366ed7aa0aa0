"""Undoes what a run did to the files under the root folder."""

from pydantic import BaseModel

from skillway import BlockingContext, Effects, skill
from skillway_skills.files.editor import editing
from skillway_skills.files.root import Root


class Restored(BaseModel):
    """What was undone.

    Attributes:
        restored: The files that were put back or removed.
    """

    restored: list[str]


@skill(version="1.0.0", effects=Effects.IDEMPOTENT, tags=["files"], settings=Root)
def restore_files(
    ctx: BlockingContext, run_id: str | None = None, paths: tuple[str, ...] = ()
) -> Restored:
    """Undo a run's edits, new files, deletions and modes, unless someone has edited them since.

    Args:
        run_id: As write_file or write_report returned it. By default, the current run.
        paths: Restore only these files. By default, all.
    """
    with editing(ctx, run_id) as editor:
        return Restored(restored=editor.restore(paths))
