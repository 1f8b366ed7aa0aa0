"""A workflow's schemas: those that it declares, or else what its paths imply."""

from collections.abc import Callable
from functools import partial

from skillway.config.fields import object_schema
from skillway.contract import JsonSchema
from skillway_agents.workflows import paths
from skillway_agents.workflows.flow import Flow
from skillway_agents.workflows.history import History, Visit
from skillway_agents.workflows.model import ForEach
from skillway_agents.workflows.paths import PAYLOAD, Path


def input_schema(flow: Flow) -> JsonSchema:
    if flow.workflow.inputs is None:
        return implied_input_schema(flow)
    return flow.workflow.input_schema(flow.place)


def implied_input_schema(flow: Flow) -> JsonSchema:
    """A field is required if every route reads it. Its type is for the services to judge."""
    leaves: dict[Path, JsonSchema] = {}
    for source, _ in (each for node in flow.nodes.values() for each in node.reads()):
        if paths.is_under(source.path, PAYLOAD):
            leaf = leaves.setdefault(source.path, {})
            if isinstance(source, ForEach):
                leaf |= {
                    "type": "array",
                    "maxItems": max(source.max_items, leaf.get("maxItems", 0)),
                }
    history = History(flow)
    schema = _tree(PAYLOAD, leaves, lambda path: history.always(None, partial(_needs, path)))
    return {"properties": {}, **schema, "type": "object", "additionalProperties": True}


def output_schema(flow: Flow) -> JsonSchema:
    """A field is required if every route writes it."""
    if flow.workflow.outputs is not None:
        return object_schema(flow.workflow.outputs, flow.place / "outputs")
    written = {to: None for node in flow.nodes.values() for to, _ in node.writes()}
    # Not beneath a value that is written whole, which may turn out to be anything.
    leaves = [to for to in written if not any(to[:n] in written for n in range(2, len(to)))]
    history = History(flow)
    schema = _tree(
        ("output",),
        {path: {} for path in leaves},
        lambda path: history.always(None, partial(_writes, path)),
    )
    is_open = {"additionalProperties": True} if ("output",) in written else {}
    return {"type": "object", "properties": {}, **schema, **is_open}


def _needs(path: Path, visit: Visit) -> bool:
    return visit.status != "skipped" and any(
        paths.is_under(source.path, path) and source.is_needed for source, _ in visit.node.reads()
    )


def _writes(path: Path, visit: Visit) -> bool:
    return any(is_sure and paths.is_under(each.to, path) for each, is_sure in visit.writes())


def _tree(
    top: Path, leaves: dict[Path, JsonSchema], is_sure: Callable[[Path], bool | None]
) -> JsonSchema:
    below = {path: leaf for path, leaf in leaves.items() if paths.is_under(path, top)}
    keys = dict.fromkeys(path[len(top)] for path in below if path != top)
    names = [key for key in keys if isinstance(key, str)]  # A number may be a position in a list.
    schema = dict(below.get(top, {}))
    if names:
        schema["properties"] = {name: _tree((*top, name), below, is_sure) for name in names}
    if required := [name for name in names if is_sure((*top, name))]:
        schema |= {"type": "object", "required": required}
    return schema
