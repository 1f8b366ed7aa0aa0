"""Points at a place in a `skill.yaml`."""

from dataclasses import dataclass
from pathlib import Path

from skillway.config.yaml_file import KeyPath
from skillway.errors import SetupError
from skillway.hints import field_path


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
