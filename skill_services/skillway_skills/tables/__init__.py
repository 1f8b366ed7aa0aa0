"""Reads tables as people save them, and sums them up.

A file becomes a grid of text (`delimited`, `workbook`), the table is found in the grid (`layout`),
and each column gets a type (`columns`). Each step refuses what it could only guess.
"""

from skillway.extras import needs_extra

with needs_extra("tables", "Working with tables"):
    import polars  # noqa: F401
    import python_calamine  # noqa: F401
