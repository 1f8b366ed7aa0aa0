"""Writes or deletes a file under the root folder, after a snapshot."""

from typing import Annotated

from pydantic import BaseModel, Field

from skillway import BlockingContext, Effects, SkillError, skill
from skillway_skills.files.editor import Action, editing
from skillway_skills.files.root import Root
from skillway_skills.files.text import Encoding


class Written(BaseModel):
    """What became of the file.

    Attributes:
        run_id: Give it to restore_files to undo all that this run changed.
    """

    action: Action
    run_id: str


@skill(version="1.0.0", effects=Effects.IDEMPOTENT, tags=["files"], settings=Root)
def write_file(
    ctx: BlockingContext,
    path: str,
    content: str | None = None,
    encoding: Encoding = "utf-8",
    mode: Annotated[str, Field(pattern=r"^0?[4-7][0-7]{2}$")] | None = None,
    delete: bool = False,
) -> Written:
    """Write a text file, set its mode, or delete it. restore_files can undo it.

    Args:
        path: From the root folder. Missing folders are made.
        content: The whole of the new text.
        encoding: Such as utf-16, cp1252 or gb18030.
        mode: Octal permissions, such as "755". By default a file keeps its own, or gets "644".
        delete: Delete the file instead.
    """
    if delete == (content is not None or mode is not None):
        raise SkillError("INVALID_ARGUMENT", "Give `content`, `mode` or both, or else `delete`.")
    try:
        data = None if content is None else content.encode(encoding)
    except UnicodeError as error:
        raise SkillError("INVALID_ARGUMENT", f"{error}. Use the encoding utf-8.") from None
    with editing(ctx) as editor:
        bits = int(mode, 8) if mode else None
        action = editor.delete(path) if delete else editor.write(path, data, bits)
    return Written(action=action, run_id=ctx.run_id)
