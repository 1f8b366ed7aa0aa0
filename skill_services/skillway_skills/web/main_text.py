"""Finds the main text of an HTML page. Run it `isolated`."""

from html_to_markdown import ConversionOptions, PreprocessingOptions, convert
from selectolax.lexbor import LexborHTMLParser

# The "aggressive" preset drops menus, sidebars and footers. Some sites wrap a whole page in a form.
_CLEANING = PreprocessingOptions(preset="aggressive", remove_forms=False)


def main_text(html: str | bytes, url: str, max_chars: int) -> tuple[str, str]:
    """The title and the Markdown. Bytes are in the charset that the page declares, else UTF-8."""
    page = LexborHTMLParser(html, encoding=True)
    title = page.css_first("head > title")
    main = page.css_first("main:not([hidden]), [role=main]") or page.body
    options = ConversionOptions(
        base_url=url,
        compact_tables=True,
        extract_metadata=False,
        inline_data_media="alt_text_only",
        preprocessing=_CLEANING,
    )
    markdown = convert((main and main.html) or "", options).content or ""
    return " ".join(title.text().split())[:300] if title else "", markdown.strip()[:max_chars]
