"""`skillway init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from skillway.errors import SetupError
from skillway_cli import output

_TEMPLATE = Path(__file__).parents[1] / "template"
_FILES = ("skillway.yaml", "services.py", "test_services.py")
_UNLESS_THERE = ("Dockerfile", ".dockerignore", "requirements.txt")


def init(folder: Annotated[Path, typer.Argument(help="Where to put it.")] = Path()) -> None:
    """Start a project: a skill, an agent that uses it, their tests and a Dockerfile."""
    if taken := [name for name in _FILES if (folder / name).exists()]:
        raise SetupError(f"{folder / taken[0]} exists, so nothing was written. Name a new folder.")
    names = [*_FILES, *(name for name in _UNLESS_THERE if not (folder / name).exists())]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            (folder / name).write_bytes((_TEMPLATE / name).read_bytes())
    except OSError as error:
        raise SetupError(f"Cannot write to {folder}: {error.strerror}.") from error
    output.say(f"Wrote {', '.join(names)}. Next:\n")
    if folder != Path():
        output.say(f"  cd {shlex.quote(str(folder))}")
    output.say("  pytest")
    output.say("  skillway dev")
    output.say("""  skillway call total 'texts:=["one two", "three"]'    # in another terminal""")
