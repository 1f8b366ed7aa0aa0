"""Reads a web page as Markdown."""

import asyncio
import time

from pydantic import BaseModel

from skillway import Context, Effects, SkillError, skill
from skillway.extras import needs_extra
from skillway.hints import quoted
from skillway_skills.bounds.allowance import clip, seconds_for
from skillway_skills.bounds.isolation import isolated
from skillway_skills.web.exchange import WebSettings, exchange, prepare

with needs_extra("web", "web_fetch"):
    from skillway_skills.web.main_text import main_text

MAX_DOWNLOAD = 5 * 2**20  # Far more than is returned, since most of a page is not its text.
_HTML = ("text/html", "application/xhtml+xml")


class Page(BaseModel):
    """A page's main text.

    Attributes:
        url: Where it came from, after redirects.
        title: Empty if it has none.
        text: Markdown for an HTML page. Other text comes as it is.
        truncated: Whether the text was cut short.
    """

    url: str
    title: str
    text: str
    truncated: bool


@skill(
    version="1.0.0",
    effects=Effects.READ_ONLY,
    tags=["web"],
    settings=WebSettings,
    max_concurrency=16,
)
async def web_fetch(ctx: Context, url: str) -> Page:
    """Fetch a web page, and return its main text as Markdown. Scripts are not run.

    Args:
        url: The full http:// or https:// address.
    """
    size = ctx.settings.max_size
    deadline = time.monotonic() + seconds_for(ctx, ctx.settings.timeout)
    answer = await exchange(ctx, "GET", url, MAX_DOWNLOAD)
    subject, kind = quoted(answer.url), answer.headers.get("content-type", "").lower()
    if answer.status >= 300:
        code = "NOT_FOUND" if answer.status in (404, 410) else "HTTP_ERROR"
        advice = "Try later" if answer.status >= 500 or answer.status == 429 else "Check the URL"
        raise SkillError(code, f"{subject} answered with status {answer.status}. {advice}.")
    title, text = "", answer.body.text()
    if kind.startswith(_HTML):
        # A charset in the header outranks one in the page.
        job = ((answer.body.charset and text) or answer.body.content, answer.url, size + 1)
        title, text = await asyncio.to_thread(
            lambda: isolated(
                main_text, *job, subject=subject, seconds=max(0, deadline - time.monotonic())
            )
        )
    if text is None or kind.startswith("application/pdf"):
        raise SkillError(
            "NOT_TEXT", f"{subject} is {quoted(kind)}. Give a web page or a text file."
        )
    if not text.strip():
        raise SkillError(
            "NO_TEXT", f"{subject} has no text, or needs scripts to show it. Try another page."
        )
    kept = clip(text, size)
    return Page(
        url=answer.url, title=title, text=kept, truncated=answer.body.truncated or kept != text
    )


web_fetch.on_start(prepare)
