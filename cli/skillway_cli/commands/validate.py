"""`skillway validate`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from skillway.errors import SetupError
from skillway_cli import output
from skillway_cli.assignments import parse_assignments
from skillway_cli.commands import options

_DEFAULT_TIMEOUT = "10s"

Service = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Test this running service against the wire contract."),
]
Input = Annotated[
    list[str] | None,
    typer.Option(
        help="With --service: an input, as for `call`. The service is run with it whatever its "
        "effects, once by each of Invoke, InvokeStream and Link that it serves."
    ),
]
Timeout = Annotated[
    str | None,
    typer.Option(help=f"With --service: the wait for each answer. By default, {_DEFAULT_TIMEOUT}."),
]


def validate(
    paths: options.Paths = None,
    config: options.ConfigFile = None,
    service: Service = None,
    input: Input = None,
    timeout: Timeout = None,
    as_json: options.AsJson = False,
) -> None:
    """Check a project without serving it, or a running service. Exits with 1 if it has errors."""
    if service is None:
        if input or timeout:
            raise SetupError("--input and --timeout are for a running service. Give --service.")
        is_valid = _validate_project(paths, config, as_json)
    elif paths:
        raise SetupError("Give paths or --service, not both. For a project file, use --config.")
    else:
        is_valid = _validate_service(service, config, input, timeout or _DEFAULT_TIMEOUT, as_json)
    raise typer.Exit(0 if is_valid else 1)


def _validate_project(paths: list[str] | None, config: Path | None, as_json: bool) -> bool:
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
    return not report.errors


def _validate_service(
    address: str, config: Path | None, input: list[str] | None, timeout: str, as_json: bool
) -> bool:
    from skillway_cli.conformance.examination import examine
    from skillway_cli.conformance.subject import Subject

    loaded = options.project(None, config)[0].load()
    subject = Subject.at(address, loaded, options.duration(timeout, "--timeout"))
    report = asyncio.run(examine(subject, parse_assignments(input) if input else None))
    if as_json:
        output.print_json(report.as_json())
    else:
        for line in report.lines():
            output.say(line)
    return not report.count("broken")
