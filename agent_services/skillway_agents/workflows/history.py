"""What may have happened before a step, found by walking a flow backwards.

The walk remembers what each `when` that it passes says of an earlier step, and so follows only
routes that a run can take.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from skillway_agents.workflows import paths
from skillway_agents.workflows.flow import Exit, Flow, Lane, Node
from skillway_agents.workflows.model import EMPTY, END, STATUSES, Assignment, Output, Status
from skillway_agents.workflows.paths import MISSING

Demands = frozenset[tuple[str, frozenset[Status]]]  # The statuses that earlier steps must have.

_MAX_DEMANDS = 6  # Each one doubles the routes to follow.


class Visit(NamedTuple):
    node: Node
    status: Status
    label: str  # Of the exit that it left by.

    def writes(self) -> Iterator[tuple[Output | Assignment, bool]]:
        """Latest first, each with whether it is sure to happen."""
        step, stand_in = self.node.step, self.node.step.error_handling.value
        if self.status == "skipped" or (self.status == "failed" and stand_in is None):
            return
        for write in step.writes[::-1]:
            if step.for_each or write.default is not MISSING:
                yield write, True
            elif self.label == EMPTY and step.next_step.guards(write):
                continue
            elif self.status == "succeeded":
                yield write, not write.optional
            elif isinstance(write, Output) and paths.get(stand_in, write.key) is not MISSING:
                yield write, True


class _Point(NamedTuple):
    """Just before a step, or at the end of a lane."""

    lane: Lane
    name: str
    demands: Demands
    within: Lane  # The innermost lane that the walk has never left. Its siblings are unseen.


class History:
    def __init__(self, flow: Flow) -> None:
        self._main = flow.main
        self.reachable: set[Node] = set()
        self._arrivals: dict[tuple[Lane, str], list[tuple[Node, Exit]]] = defaultdict(list)
        ahead = [flow.nodes[flow.main.entry]]
        while ahead:
            if (node := ahead.pop()) not in self.reachable:
                self.reachable.add(node)
                ahead += [lane.nodes[lane.entry] for lane in node.branches]
                for each in node.exits:
                    self._arrivals[node.lane, each.target].append((node, each))
                    if each.target != END:
                        ahead.append(node.lane.nodes[each.target])

    def can_run(self, node: Node) -> bool:
        return not self.always(node, lambda _: False)

    def may_follow_failure(self, node: Node) -> bool:
        """Whether a loop can bring `node` round again after it has failed."""
        earlier: set[Status] = set()

        def note(visit: Visit) -> bool:
            if visit.node is node:
                earlier.add(visit.status)
            return visit.node is node

        self.always(node, note)
        return "failed" in earlier

    def has_failed(self, node: Node | None, name: str) -> bool:
        """Whether the step `name` has failed on every route to `node`."""
        return self.always(
            node, lambda visit: (visit.node.step.id, visit.status) == (name, "failed")
        )

    def always(self, node: Node | None, settles: Callable[[Visit], bool]) -> bool:
        """Whether every route to `node`, or to the end, has a visit that `settles` accepts.

        `settles` is asked about each visit from the latest back, until it accepts one.
        """
        if node:
            demands = _demanding(frozenset(), node, "succeeded") or frozenset()
            start = _Point(node.lane, node.step.id, demands, node.lane)
        else:
            start = _Point(self._main, END, frozenset(), self._main)
        seen, ahead, holds = {start}, [start], True
        while ahead:
            point = ahead.pop()
            if point.lane is self._main and point.name == self._main.entry:
                holds &= not all("skipped" in allowed for _, allowed in point.demands)
            for earlier in self._before(point, settles):
                if earlier not in seen:
                    seen.add(earlier)
                    ahead.append(earlier)
        return holds

    def _before(self, point: _Point, settles: Callable[[Visit], bool]) -> Iterator[_Point]:
        lane, name, demands, within = point
        if name == lane.entry and (fork := lane.fork):
            if lane is within:
                if (more := _demanding(demands, fork, "succeeded")) is not None:
                    yield _Point(fork.lane, fork.step.id, more, fork.lane)
            elif position := fork.branches.index(lane):  # Once joined, they count as a sequence.
                yield _Point(fork.branches[position - 1], END, demands, within)
            else:
                yield _Point(fork.lane, fork.step.id, demands, within)
        for node, (status, _, _, label) in self._arrivals[lane, name]:
            if status is None:  # It is out of visits, so the route has been through it.
                ran = STATUSES if node.step.when else STATUSES - {"skipped"}
                yield _Point(lane, node.step.id, _narrowed(demands, node.step.id, ran), within)
                continue
            own = {each for each in demands if each[0] == node.step.id}
            rest = _demanding(demands - own, node, status)
            is_possible = all(status in allowed for _, allowed in own)
            if rest is None or not is_possible or settles(Visit(node, status, label)):
                continue
            if node.branches and status != "skipped":
                yield _Point(node.branches[-1], END, rest, within)
            else:
                yield _Point(lane, node.step.id, rest, within)


def _demanding(demands: Demands, node: Node, status: Status) -> Demands | None:
    """With what it takes for `node` to end in `status`. None if that contradicts them."""
    if not (when := node.step.when):
        return demands
    wanted = frozenset(when.status)
    demands = _narrowed(demands, when.step, STATUSES - wanted if status == "skipped" else wanted)
    return demands if all(allowed for _, allowed in demands) else None


def _narrowed(demands: Demands, name: str, allowed: frozenset[Status]) -> Demands:
    known = dict(demands)
    if name in known or len(known) < _MAX_DEMANDS:
        known[name] = known.get(name, STATUSES) & allowed
    return frozenset(known.items())
