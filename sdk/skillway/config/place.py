"""Points at a place in a YAML file."""

from dataclasses import dataclass
from functools import reduce
from operator import truediv
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from skillway.config.section import fault_of
from skillway.config.yaml_file import KeyPath
from skillway.errors import SetupError
from skillway.hints import field_path

M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Place:
    """`place / "inputs"` is the place of that key."""

    file: Path
    lines: dict[KeyPath, int]
    keys: KeyPath = ()

    def __truediv__(self, key: str | int) -> "Place":
        return Place(self.file, self.lines, (*self.keys, key))

    @property
    def line(self) -> int:
        enclosing = (self.lines.get(self.keys[:length]) for length in range(len(self.keys), 0, -1))
        return next(filter(None, enclosing), 1)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def fault(self, problem: str) -> SetupError:
        subject = f"{field_path(self.keys)}: " if self.keys else ""
        ending = "" if problem.endswith((".", "?")) else "."
        return SetupError(f"{self}: {subject}{problem}{ending}")

    def checked(self, model: type[M], values: Any) -> M:
        """Raises `SetupError`, with a line for each fault."""
        try:
            return model.model_validate(values)
        except ValidationError as error:
            faults = map(fault_of, error.errors())
            told = (str(reduce(truediv, keys, self).fault(problem)) for keys, problem in faults)
            raise SetupError("\n".join(told)) from None
