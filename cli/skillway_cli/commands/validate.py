"""`skillway validate`."""

import typer

from skillway_cli import output
from skillway_cli.commands import options


def validate(
    paths: options.Paths = None, config: options.ConfigFile = None, as_json: options.AsJson = False
) -> None:
    """Check a whole project without serving it. Exits with 1 if it has errors."""
    from skillway_cli.review import review_project

    report = review_project(*options.project(paths, config))
    if as_json:
        output.print_json(vars(report))
    else:
        for kind, problems in (("warning", report.warnings), ("error", report.errors)):
            for problem in problems:
                output.say(f"{kind}: {problem}")
        if not report.errors:
            output.say(
                f"Valid: {', '.join(report.services) or 'a configuration with no services'}."
            )
    raise typer.Exit(1 if report.errors else 0)
