"""Plain totals of the calls through this router. Every key is the name of something real."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from grpc import StatusCode

from skillway.errors import Blame, MeshError
from skillway.gateway.backend import Request
from skillway.usage import NO_USAGE, Usage
from skillway_router.config.live import LiveConfig
from skillway_router.fleet.catalog import Catalog
from skillway_router.routing.attempt import Attempt
from skillway_router.routing.call import Call, Run
from skillway_router.routing.observer import Observer

BOUNDS = (0.0005, *(step * 10**power / 1000 for power in range(6) for step in (1, 2, 3, 5)))
MAX_OWN_REASONS = 20
# None of these can be a service's name, or a skill's own error code.
OUTSIDE, UNKNOWN, OTHER = "(outside)", "(unknown)", "(other)"


@dataclass(slots=True, eq=False)
class Totals:
    """Of one version of a service."""

    calls: int = 0
    errors: Counter[tuple[str, Blame]] = field(default_factory=Counter)
    buckets: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS) + 1))
    seconds: float = 0.0
    tokens: int = 0  # With those of the calls beneath.
    retries: int = 0
    failed_attempts: int = 0
    shadow_attempts: int = 0
    shadow_tokens: int = 0
    _own_reasons: set[str] = field(default_factory=set)

    def add_error(self, error: MeshError) -> None:
        reason = error.reason
        if reason != type(error).reason and reason not in StatusCode.__members__:
            if len(self._own_reasons) < MAX_OWN_REASONS:
                self._own_reasons.add(reason)
            elif reason not in self._own_reasons:
                reason = OTHER
        self.errors[reason, error.blame] += 1


@dataclass(slots=True, eq=False)
class Edge:
    calls: int = 0
    errors: int = 0


class Counters(Observer):
    """Only the event loop touches it, so it needs no lock."""

    def __init__(self, catalog: Catalog, live: LiveConfig) -> None:
        # By service and version. The version is empty for calls that had none.
        self.versions: defaultdict[tuple[str, str], Totals] = defaultdict(Totals)
        self.edges: defaultdict[tuple[str, str], Edge] = defaultdict(Edge)  # By caller and service.
        self.fallbacks: Counter[tuple[str, str]] = Counter()  # By service and who answered.
        self.spending: dict[tuple[str, str, str], Usage] = {}  # By workflow, agent and model.
        self._catalog, self._live = catalog, live

    def refused(self, request: Request, run: Run, parent: Attempt | None, error: MeshError) -> None:
        if not run.is_shadow:
            caller = parent.version.name if parent else OUTSIDE
            self._count(caller, self.label(request.target), "", error)

    def attempted(self, attempt: Attempt, error: MeshError | None) -> None:
        call, usage = attempt.call, attempt.usage
        if not (error or attempt.is_retry or call.run.is_shadow) and usage is NO_USAGE:
            return
        totals = self.versions[attempt.version.name, attempt.version.number]
        if call.run.is_shadow:
            totals.shadow_attempts += 1
            totals.shadow_tokens += usage.tokens
            return
        totals.retries += attempt.is_retry
        totals.failed_attempts += error is not None and error.blame is not Blame.CALLER
        # Only now, since a running call's estimate may be put right downwards.
        if usage.tokens:
            *_, root = call.lineage()
            agent = call.ancestors[-1] if call.ancestors else OUTSIDE
            key = root.request.target, agent, attempt.version.name
            self.spending[key] = self.spending.get(key, NO_USAGE).plus(usage)

    def ended(self, call: Call, seconds: float, error: MeshError | None) -> None:
        if call.run.is_shadow:
            return
        name, version = call.request.target, call.last_tried or call.chosen
        if version and version.name != name:
            self.fallbacks[name, version.name] += error is None
            version = call.chosen
        caller = call.ancestors[-1] if call.ancestors else OUTSIDE
        if version:
            totals = self._count(caller, name, version.number, error)
        else:
            totals = self._count(caller, self.label(name), "", error)
        if call.last_tried or not error:  # A flood of refusals must not make a service look fast.
            totals.buckets[bisect_left(BOUNDS, seconds)] += 1
            totals.seconds += seconds
        if call.usage:
            totals.tokens += call.usage.tokens

    def label(self, name: str) -> str:
        """A name that someone typed, if it is that of a service or a route."""
        is_real = name in self._catalog.services or name in self._live.config.routes
        return name if is_real else UNKNOWN

    def follow_catalog(self) -> None:
        """Drop what has been forgotten, and start new versions at zero, for rates to rise from."""
        current = {(name, it) for name, each in self._catalog.services.items() for it in each}
        for key in current - self.versions.keys():
            self.versions[key] = Totals()
        for name, number in self.versions.keys() - current:
            if number or self._is_forgotten(name):
                del self.versions[name, number]
        for table in (self.edges, self.fallbacks, self.spending):
            for names in [it for it in table if any(map(self._is_forgotten, it))]:
                del table[names]  # type: ignore[arg-type]

    def _is_forgotten(self, name: str) -> bool:
        return name not in (OUTSIDE, self.label(name))

    def _count(self, caller: str, name: str, number: str, error: MeshError | None) -> Totals:
        totals, edge = self.versions[name, number], self.edges[caller, name]
        totals.calls += 1
        edge.calls += 1
        if error:
            totals.add_error(error)
            edge.errors += 1
        return totals
