"""Reads and checks a `skill.yaml`."""

import re
import shlex
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from skillway.config.heading import TEXT_KEYS, Heading
from skillway.config.place import Place
from skillway.config.yaml_file import read_yaml
from skillway.contract import Effects
from skillway.hints import quoted, suggest

_SHELL_OPERATOR = re.compile(r"\|\|?|&&?|;|<|\d?>>?(&\d)?")


def _effects(value: object) -> Effects:
    known = {each.name.lower(): each for each in Effects}
    letters = re.sub(r"^effects\.|[ _-]", "", str(value).lower())
    for name, effects in known.items():
        if letters == name.replace("_", ""):
            return effects
    raise ValueError(f"there are no effects {quoted(str(value))}. {suggest(letters, known)}")


def _words(command: object) -> object:
    if not isinstance(command, str):
        return command
    if "\N{NO-BREAK SPACE}" in command:
        raise ValueError("it has a no-break space, as from a web page. Type a plain one")
    try:
        words = shlex.split(command)
    except ValueError:
        raise ValueError("a quotation mark is not closed, or it ends with a backslash") from None
    as_typed = set(command.split())
    if operator := next((w for w in words if _SHELL_OPERATOR.fullmatch(w) and w in as_typed), None):
        raise ValueError(
            f"it runs without a shell, so '{operator}' would only be an argument. "
            "Put the line in a script, and run that"
        )
    return words


class Manifest(Heading):
    effects: Annotated[Effects, BeforeValidator(_effects)] = Effects.SIDE_EFFECTS
    command: Annotated[list[str], Field(min_length=1), BeforeValidator(_words)] | None = None


def read_manifest(file: Path) -> tuple[Manifest, Place]:
    values, lines = read_yaml(
        file,
        as_text=[(key,) for key in (*TEXT_KEYS, "command")],
        usual_keys="`name:` and `inputs:`",
    )
    top = Place(file, lines)
    if not values:
        raise top.fault("it is empty. Give the skill's `name`, `inputs` and `outputs`")
    return top.checked(Manifest, values), top
