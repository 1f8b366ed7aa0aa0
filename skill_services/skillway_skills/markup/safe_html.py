"""Turns Markdown into HTML that is safe to put in a page."""

import comrak
import nh3


def safe_html(markdown: str, images: bool, max_size: int) -> str | None:
    """None if it has over `max_size` bytes."""
    extensions, rendering = comrak.ExtensionOptions(), comrak.RenderOptions()
    extensions.table = extensions.strikethrough = extensions.autolink = True
    extensions.cjk_friendly_emphasis = True
    rendering.escape = True  # Raw HTML stays text, so that `List<String>` is not lost.
    html = comrak.render_markdown(markdown, extension_options=extensions, render_options=rendering)
    if len(html.encode()) > max_size:
        return None
    # Without its source, an image shows its description.
    image = {"alt", "title", "src"} if images else {"alt", "title"}
    return nh3.clean(
        html,
        attributes=nh3.ALLOWED_ATTRIBUTES
        | {"a": {"href", "title"}, "code": {"class"}, "img": image},
        url_schemes={"http", "https", "mailto"},
    )
