"""Renders Markdown as sanitised HTML."""

from typing import Annotated

from pydantic import BaseModel, Field

from skillway import BlockingContext, Effects, SkillError, skill
from skillway.extras import needs_extra
from skillway_skills.bounds.allowance import seconds_for
from skillway_skills.bounds.isolation import isolated

with needs_extra("markdown", "render_markdown"):
    from skillway_skills.markup.safe_html import safe_html

MAX_HTML = 4 * 2**20
TIMEOUT = 5
_HARMLESS = 2000  # Characters. So few cannot expand far, and need not wait for a process.


class Settings(BaseModel):
    """What the HTML may do.

    Attributes:
        images: Let it load images. Their URLs can carry data to whoever wrote the Markdown.
    """

    images: bool = False


class Rendered(BaseModel):
    """Sanitised HTML.

    Attributes:
        html: A fragment, to put in the body of a page.
    """

    html: str


@skill(
    version="1.0.0", effects=Effects.READ_ONLY, tags=["text"], settings=Settings, max_concurrency=4
)
def render_markdown(
    ctx: BlockingContext, text: Annotated[str, Field(max_length=1_000_000)]
) -> Rendered:
    """Render Markdown as HTML that is safe to show. HTML in the input is shown as text.

    Args:
        text: CommonMark, with GitHub's tables, strikethrough and bare links.
    """
    job = (text, ctx.settings.images, MAX_HTML)
    if len(text) <= _HARMLESS:
        html = safe_html(*job)
    else:
        html = isolated(safe_html, *job, subject="the text", seconds=seconds_for(ctx, TIMEOUT))
    if html is None:
        raise SkillError(
            "TOO_LARGE", f"The HTML would have over {MAX_HTML:,} bytes. Split the text."
        )
    return Rendered(html=html)
