"""Traces a value that a step reads back to the steps that write it, to learn its shape."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from skillway.contract import Contract
from skillway.hints import field_path, suggest
from skillway_agents.workflows import paths, schemas
from skillway_agents.workflows.flow import Flow, Node
from skillway_agents.workflows.history import History, Visit
from skillway_agents.workflows.model import STATUSES, Assignment, Output
from skillway_agents.workflows.paths import PAYLOAD, Path
from skillway_agents.workflows.shapes import ANYTHING, OBJECT, Shape

_TEXT = {"type": "string"}
_ERROR = {"type": "object", "properties": dict.fromkeys(paths.ERROR_FIELDS, _TEXT)}
_STEP = Shape.of({"properties": {"status": {"enum": sorted(STATUSES)}, "error": _ERROR}})


@dataclass
class Trace:
    shapes: list[Shape] = field(default_factory=list)  # One for each step that may be its source.
    mistake: str = ""  # Why it can never be there.
    gap: str = ""  # Why it is not there on some route.

    def add(self, whole: Shape, path: Path, depth: int) -> None:
        """`whole` is the value at the first `depth` keys of `path`."""
        if shape := whole.at(path[depth:]):
            self.shapes.append(shape)
        else:
            self.mistake = absence(whole, path[depth:], field_path(path[:depth]))


def absence(whole: Shape, path: Path, subject: str, *, accepting: bool = False) -> str:
    """Says which key of `path` is not in `whole`."""
    for depth, key in enumerate(path):
        if not (part := whole.at((key,), accepting=accepting)):
            hint = suggest(str(key), whole.fields) if whole.fields else f"It is {whole}."
            return f"{subject} has no field '{field_path(path[: depth + 1])}'. {hint}"
        whole = part
    return ""


class Tracer:
    def __init__(self, flow: Flow, contracts: Mapping[str, Contract]) -> None:
        self.history = History(flow)
        self._flow, self._contracts = flow, contracts
        is_declared = flow.workflow.inputs is not None
        self._payload = Shape.of(schemas.input_schema(flow)) if is_declared else OBJECT

    def output_of(self, node: Node) -> Shape:
        contract = self._contracts.get(node.step.agent or "")
        return Shape.of(contract.output_schema) if contract else ANYTHING

    def trace(self, node: Node | None, path: Path) -> Trace:
        """As `node` sees it, or at the workflow's end."""
        trace = Trace()
        if paths.is_under(path, PAYLOAD):
            trace.add(self._payload, path, len(PAYLOAD))
        elif path[0] == "steps":
            trace.add(_STEP, path, 2)
            if path[2] == "error" and self.history.has_failed(node, str(path[1])) is False:
                trace.gap = (
                    f"'{path[1]}' has not failed on every route to here. "
                    f"Add `when: {{step: {path[1]}, status: failed}}`, or give this a `default`"
                )
        elif path[0] == "item" and node and node.step.for_each:
            for items in self.trace(node, node.step.for_each.path).shapes:
                trace.add(items.at((0,)) or ANYTHING, path, 1)
        elif len(path) == 1:
            trace.shapes.append(OBJECT)
        else:
            is_written = self.history.always(node, lambda visit: self._supplies(visit, path, trace))
            if is_written is None:
                trace.shapes.append(ANYTHING)
            elif not is_written:
                self._explain_gap(path, trace)
        return trace

    def _supplies(self, visit: Visit, path: Path, trace: Trace) -> bool:
        for write, is_sure in visit.writes():
            if not paths.overlap(write.to, path):
                continue
            shape, depth = self._written(visit, write), len(write.to)
            if depth > len(path):
                trace.shapes.append(OBJECT)
            elif depth == 1 and not shape.at(path[1:2]):
                continue  # It adds its fields to those that are there.
            else:
                trace.add(shape, path, depth)
            if is_sure:
                return True
        return False

    def _written(self, visit: Visit, write: Output | Assignment) -> Shape:
        node, step = visit.node, visit.node.step
        if isinstance(write, Assignment):
            return ANYTHING if write.path else Shape.exactly(write.value)
        if step.for_each:
            return (self.output_of(node).at(write.key) or ANYTHING).listed()
        if visit.status == "succeeded":
            return self.output_of(node).at(write.key) or ANYTHING
        return Shape.exactly(step.error_handling.value).at(write.key) or ANYTHING

    def _explain_gap(self, path: Path, trace: Trace) -> None:
        name, writes = field_path(path), list(self._writes())
        if trace.shapes:
            trace.gap = (
                f"{name} is not written on every route to here. Write it on each, "
                "or give this a `default` or `optional: true`"
            )
        elif line := next((n for to, n in writes if len(to) > 1 and paths.overlap(to, path)), 0):
            trace.mistake = (
                f"{name} is read before it is written, on line {line}. "
                "Put that step earlier, and not in a parallel branch beside this one"
            )
        else:
            known = {field_path(to) for to, _ in writes}
            trace.mistake = trace.mistake or f"no step writes {name}. {suggest(name, known)}"

    def _writes(self) -> Iterator[tuple[Path, int]]:
        for node in self._flow.nodes.values():
            yield from ((to, place.line) for to, place in node.writes())
