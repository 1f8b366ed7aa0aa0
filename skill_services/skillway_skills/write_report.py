"""Writes a report with tables and charts under the root folder, after a snapshot."""

from typing import Annotated

from pydantic import BaseModel, Field

from skillway import BlockingContext, Effects, SkillError, skill
from skillway_skills.files.editor import editing
from skillway_skills.files.root import Root, label
from skillway_skills.reports import markdown, page, slides, spreadsheet
from skillway_skills.reports.content import Section, one_line, prepare

_SINGLE_FILES = {".html": page.render, ".xlsx": spreadsheet.render, ".pptx": slides.render}


class Report(BaseModel):
    """What was written.

    Attributes:
        files: The report, and then any images that it refers to.
        run_id: Give it to restore_files to undo all that this run changed.
    """

    files: list[str]
    run_id: str


@skill(
    version="1.0.0", effects=Effects.IDEMPOTENT, tags=["tables"], settings=Root, max_concurrency=4
)
def write_report(
    ctx: BlockingContext,
    path: str,
    title: str,
    sections: Annotated[list[Section], Field(min_length=1, max_length=200)],
) -> Report:
    """Write a report with text, tables and charts, as Markdown, HTML, a workbook or slides.

    Args:
        path: From the root folder. It ends in .md, .html, .xlsx or .pptx, which sets the format.
        title: Plain text, as all the report's text is.
        sections: In order.
    """
    root: Root = ctx.settings
    target, title, parts = root.locate(path), one_line(title), list(map(prepare, sections))
    if (suffix := target.suffix.lower()) == ".md":
        text, images = markdown.render(title, parts, target.stem)
        files = {target: text} | {target.with_name(name): each for name, each in images.items()}
    elif render := _SINGLE_FILES.get(suffix):
        files = {target: render(title, parts)}
    else:
        raise SkillError(
            "INVALID_ARGUMENT", f"{label(path)} must end in .md, .html, .xlsx or .pptx."
        )
    with editing(ctx) as editor:
        for file, content in files.items():
            editor.write(root.name(file), content)
    return Report(files=list(map(root.name, files)), run_id=ctx.run_id)
