"""What may have happened before a step, found by walking a flow backwards.

The walk remembers what each `when` that it passes says of an earlier step, and so follows only
routes that a run can take. Routes that meet are followed as one wherever that loses nothing.
"""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from skillway_agents.workflows import paths
from skillway_agents.workflows.flow import Exit, Flow, Lane, Node
from skillway_agents.workflows.model import EMPTY, END, STATUSES, Assignment, Output, Status
from skillway_agents.workflows.paths import MISSING

Demands = frozenset[tuple[str, frozenset[Status]]]  # The statuses that earlier steps must have.

_MAX_ROUTES = 16  # Through one point. Each `when` can double them.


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
    within: Lane  # The innermost lane that the walk has never left. Its siblings are unseen.


@dataclass(slots=True)
class _Routes:
    """Those through one point, each known by what it demands."""

    known: list[Demands] = field(default_factory=list)
    waiting: list[Demands] = field(default_factory=list)

    def add(self, demands: Demands) -> None:
        if any(each <= demands for each in (*self.known, *self.waiting)):
            return
        for twin in self.waiting:
            if len(differing := dict(twin ^ demands)) == 1:
                (name,) = differing
                one, other = (dict(each).get(name, STATUSES) for each in (twin, demands))
                self.waiting.remove(twin)
                self.add(_narrowed(twin & demands, name, one | other))
                return
        self.waiting.append(demands)


class History:
    def __init__(self, flow: Flow) -> None:
        self._main = flow.main
        self._ranks = {spot: -rank for rank, spot in enumerate(_in_order(flow.main))}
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

    def has_failed(self, node: Node | None, name: str) -> bool | None:
        """Whether the step `name` has failed on every route to `node`."""
        return self.always(
            node, lambda visit: (visit.node.step.id, visit.status) == (name, "failed")
        )

    def always(self, node: Node | None, settles: Callable[[Visit], bool]) -> bool | None:
        """Whether every route to `node`, or to the end, has a visit that `settles` accepts.

        `settles` is asked about each visit from the latest back, until it accepts one.
        None if there are too many routes to tell.
        """
        routes: dict[_Point, _Routes] = defaultdict(_Routes)
        ahead: list[tuple[int, int, _Point]] = []

        def reach(point: _Point, demands: Demands) -> None:
            if not routes[point].waiting:  # The latest first, so that routes meet before going on.
                heapq.heappush(ahead, (self._ranks[point[:2]], next(turns), point))
            routes[point].add(demands)

        turns, holds, is_complete = itertools.count(), True, True
        if node:
            demands = _demanding(frozenset(), node, "succeeded") or frozenset()
            reach(_Point(node.lane, node.step.id, node.lane), demands)
        else:
            reach(_Point(self._main, END, self._main), frozenset())
        while ahead:
            here = routes[point := heapq.heappop(ahead)[2]]
            room = _MAX_ROUTES - len(here.known)
            is_complete &= len(here.waiting) <= room
            taken, here.waiting = sorted(here.waiting, key=len)[:room], []
            here.known += taken
            for demands in taken:
                if point.lane is self._main and point.name == self._main.entry:
                    holds &= not all("skipped" in allowed for _, allowed in demands)
                for earlier in self._before(point, demands, settles):
                    reach(*earlier)
        return holds and (is_complete or None)

    def _before(
        self, point: _Point, demands: Demands, settles: Callable[[Visit], bool]
    ) -> Iterator[tuple[_Point, Demands]]:
        lane, name, within = point
        if name == lane.entry and (fork := lane.fork):
            if lane is within:
                if (more := _demanding(demands, fork, "succeeded")) is not None:
                    yield _Point(fork.lane, fork.step.id, fork.lane), more
            elif position := fork.branches.index(lane):  # Once joined, they count as a sequence.
                yield _Point(fork.branches[position - 1], END, within), demands
            else:
                yield _Point(fork.lane, fork.step.id, within), demands
        for node, (status, _, _, label) in self._arrivals[lane, name]:
            if status is None:  # It is out of visits, so the route has been through it.
                ran = STATUSES if node.step.when else STATUSES - {"skipped"}
                yield _Point(lane, node.step.id, within), _narrowed(demands, node.step.id, ran)
                continue
            own = {each for each in demands if each[0] == node.step.id}
            rest = _demanding(demands - own, node, status)
            is_possible = all(status in allowed for _, allowed in own)
            if rest is None or not is_possible or settles(Visit(node, status, label)):
                continue
            if node.branches and status != "skipped":
                yield _Point(node.branches[-1], END, within), rest
            else:
                yield _Point(lane, node.step.id, within), rest


def _in_order(lane: Lane) -> Iterator[tuple[Lane, str]]:
    for name, node in lane.nodes.items():
        yield lane, name
        for branch in node.branches:
            yield from _in_order(branch)
    yield lane, END


def _demanding(demands: Demands, node: Node, status: Status) -> Demands | None:
    """With what it takes for `node` to end in `status`. None if that contradicts them."""
    if not (when := node.step.when):
        return demands
    wanted = frozenset(when.status)
    demands = _narrowed(demands, when.step, STATUSES - wanted if status == "skipped" else wanted)
    return demands if all(allowed for _, allowed in demands) else None


def _narrowed(demands: Demands, name: str, allowed: frozenset[Status]) -> Demands:
    known = dict(demands)
    known[name] = known.get(name, STATUSES) & allowed
    return frozenset(each for each in known.items() if each[1] != STATUSES)
