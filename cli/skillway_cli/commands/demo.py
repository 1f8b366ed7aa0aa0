"""`skillway demo`."""

from typing import Annotated

import typer


def demo(
    file: Annotated[
        str | None, typer.Argument(help="A text. By default, Python's own manual.")
    ] = None,
) -> None:
    """Run a small mesh, and show a traffic split, a deadline, a fallback and a rollback."""
    from skillway_cli.demo.tour import run_tour

    run_tour(file)
