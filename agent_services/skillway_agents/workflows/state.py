"""The data of one run, as one lane of it sees them."""

from dataclasses import dataclass, field
from typing import Any

from skillway.errors import InvalidInput, MeshError, ServiceFailed
from skillway.hints import field_path
from skillway_agents.workflows import paths
from skillway_agents.workflows.model import Source, Step
from skillway_agents.workflows.paths import MISSING, Path


@dataclass(slots=True)
class State:
    """No value is ever changed in place, so steps and branches share values and never copy them."""

    roots: dict[str, Any]
    changes: list[tuple[Path, Any]] | None = None  # In a branch, what to apply when it joins.
    in_doubt: dict[str, MeshError] = field(default_factory=dict)  # Shared by the whole run.

    def branch(self) -> "State":
        return State({**self.roots, "steps": {**self.roots["steps"]}}, [], self.in_doubt)

    def with_item(self, item: Any) -> "State":
        return State({**self.roots, "item": item})

    def join(self, branch: "State") -> None:
        for path, value in branch.changes or ():
            self.write(path, value)

    def read(self, source: Source, step: Step) -> Any:
        """`MISSING` for an optional value that is not there."""
        if not source.path:
            return source.value
        if (value := paths.get(self.roots, source.path)) is not MISSING:
            return value
        if source.is_needed:
            raise unusable(step, source.path, "is missing")
        return source.default

    def write(self, path: Path, value: Any) -> None:
        root = str(path[0])
        if root == "steps":  # Which no path reads whole, so nothing shares it.
            self.roots[root][path[1]] = value
        elif len(path) == 1:
            self.roots[root] = paths.Assembled(self.roots[root] | value)
        else:
            self.roots[root] = paths.put(self.roots[root], path[1:], value)
        if self.changes is not None:
            self.changes.append((path, value))


def unusable(step: Step, path: Path, problem: str) -> MeshError:
    """The caller's fault if it is in the payload, and otherwise the workflow's own."""
    if paths.is_under(path, paths.PAYLOAD) and (name := field_path(path[2:])):
        return InvalidInput(f"The input's field '{name}' {problem}. Step '{step.id}' needs it.")
    return ServiceFailed(
        f"Step '{step.id}' needs {field_path(path)}, which {problem}. "
        "Check the workflow with `skillway validate`."
    )
