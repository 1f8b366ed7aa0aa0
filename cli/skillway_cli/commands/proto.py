"""`skillway proto`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from skillway.errors import SetupError
from skillway.hints import quoted, suggest
from skillway_cli import output
from skillway_cli.commands import options


def proto(
    name: Annotated[str, typer.Argument(help="The service.")],
    paths: options.Paths = None,
    version: Annotated[str | None, typer.Option(help="By default, the highest.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write it under this folder.")] = None,
    config: options.ConfigFile = None,
) -> None:
    """Print a service's contract as a .proto, whose field numbers hold in every version."""
    from skillway.contract import parse_version
    from skillway.typed import derived, proto_file
    from skillway_cli.review import inspect_project

    layers, targets = options.project(paths, config)
    plan = inspect_project(layers.load(), targets, runs_here=False)
    if not (found := {each.version: each for each in plan.contracts if each.name == name}):
        known = {each.name for each in plan.contracts}
        missing = f"The project has no service {quoted(name)}. {suggest(name, known)}"
        raise SetupError("\n".join([*plan.errors, missing]))
    try:
        number = str(parse_version(version or max(found, key=parse_version)))
        if not (contract := found.get(number)):
            raise ValueError(f"it has no version {number}, only {', '.join(found)}")
        if contract.rpc:
            raise ValueError(f"it is declared by {contract.rpc}. Use that service's own .proto")
        shape = derived.Shape(contract)
    except ValueError as error:
        raise SetupError(f"'{name}' cannot be exported: {error}.") from None
    if out is None:
        sys.stdout.buffer.write(proto_file.text_of(shape).encode())
        return
    file = out / proto_file.file_name(shape)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(proto_file.text_of(shape), "utf-8")
    except OSError as error:
        raise SetupError(f"Cannot write {file}: {error.strerror}.") from None
    output.say(f"Wrote {file}")
