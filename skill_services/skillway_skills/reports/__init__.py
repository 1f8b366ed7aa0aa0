"""Lays a report out in each format. In all of them, the caller's text stays text."""

from skillway.extras import needs_extra

with needs_extra("reports", "Writing reports"):
    import jinja2  # noqa: F401
    import matplotlib  # noqa: F401
    import pptx  # noqa: F401
    import xlsxwriter  # type: ignore[import-untyped]  # noqa: F401
