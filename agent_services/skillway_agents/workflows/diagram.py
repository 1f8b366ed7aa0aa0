"""Draws a flow as a Mermaid flowchart."""

import re
from collections.abc import Iterator

from skillway.hints import field_path
from skillway_agents.workflows.flow import Flow, Lane, Node
from skillway_agents.workflows.model import END, Step


def draw(flow: Flow) -> str:
    # Numbered, since a step's id may be one of Mermaid's own words.
    ids = {node: f"s{number}" for number, node in enumerate(flow.nodes.values(), 1)}
    lines = ['start(["start"])', *_lane(flow.main, "start", "done", ids), 'done(["end"])']
    return "\n  ".join(["flowchart TD", *lines])


def _lane(lane: Lane, before: str, after: str, ids: dict[Node, str]) -> Iterator[str]:
    yield _arrow(before, ids[lane.nodes[lane.entry]], lane.name)
    for node in lane.nodes.values():
        box = last = ids[node]
        label = "<br>".join(map(_text, _caption(node.step)))
        yield f'{box}{{{{"{label}"}}}}' if node.branches else f'{box}["{label}"]'
        if node.branches:
            last = f"{box}_joined"
            for branch in node.branches:
                yield from _lane(branch, box, last, ids)
            yield f'{last}(("join"))'
        usual = {each.target for each in node.exits if each.status == "succeeded"}
        for each in node.exits:
            target = after if each.target == END else ids[lane.nodes[each.target]]
            if each.status == "succeeded":
                yield _arrow(last, target, each.label)
            elif each.target not in usual:
                yield _arrow(box, target, each.label, "-.->")


def _caption(step: Step) -> Iterator[str]:
    yield step.id
    if step.agent:
        yield ", or else ".join(step.services)
    if step.when:
        yield f"if {step.when.step} {' or '.join(step.when.status)}"
    if step.for_each:
        yield f"for each of {field_path(step.for_each.path)}"
    if step.next_step.field:
        yield f"by {field_path(step.next_step.field)}"
    if step.max_visits:
        yield f"at most {step.max_visits} times"


def _arrow(source: str, target: str, label: str, line: str = "-->") -> str:
    return f'{source} {line}|"{_text(label)}"| {target}' if label else f"{source} {line} {target}"


def _text(words: str) -> str:
    """With entity codes for whatever Mermaid, Markdown or HTML could take for markup."""
    return re.sub(r"[^\w ,.-]", lambda found: f"#{ord(found[0])};", words)
