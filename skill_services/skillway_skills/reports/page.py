"""A report as one HTML file, which loads nothing and runs nothing."""

from base64 import b64encode

from jinja2 import Environment, PackageLoader

from skillway_skills.reports.content import Part, shown
from skillway_skills.reports.svg import draw

_TEMPLATES = Environment(
    loader=PackageLoader("skillway_skills.reports", ""), autoescape=True, trim_blocks=True
)
_TEMPLATES.filters["shown"] = shown
_TEMPLATES.globals.update(zip=zip, image=lambda plot: b64encode(draw(plot)).decode())


def render(title: str, parts: list[Part]) -> bytes:
    return _TEMPLATES.get_template("page.html").render(title=title, parts=parts).encode()
