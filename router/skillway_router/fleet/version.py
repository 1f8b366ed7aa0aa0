"""One release of a service, and its instances."""

import functools
import math
from collections import deque

from skillway.config.policy import Policy
from skillway.contract import Contract, parse_version
from skillway.schema import Schema, secret_fields
from skillway.typed.interface import Interface, interface_of
from skillway_router.config.model import Route
from skillway_router.fleet.compatibility import Break, input_breaks, output_breaks
from skillway_router.fleet.instance import Instance
from skillway_router.fleet.wire_compatibility import wire_breaks

_LATENCY_WINDOW = 256
_FEWEST_SAMPLES = 20


class Version:
    """Raises `ValueError` if a schema, descriptor or policy of the contract is invalid."""

    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        self.name = contract.name
        self.number = contract.version
        self.rank = parse_version(contract.version)
        self.input = Schema(contract.input_schema)
        self.output = Schema(contract.output_schema)
        if contract.rpc:
            self.interface = interface_of(contract)
        self.converses = contract.converses
        self._policy = Policy.model_validate(contract.policy) if contract.policy else None
        self._merged: tuple[Route, Route] | None = None
        self.members: list[Instance] = []
        self.instances: list[Instance] = []  # The members that get calls.
        self.empty_since = math.inf
        self.cycle: str | None = None
        self.disabled = False
        self.rolled_back = False
        self.latencies: deque[float] = deque(maxlen=_LATENCY_WINDOW)
        self._compared: list[tuple[Contract, list[Break]]] = []

    @functools.cached_property
    def interface(self) -> Interface:
        """Its typed form. Raises `ValueError` if it has none."""
        return interface_of(self.contract)

    @functools.cached_property
    def secret_fields(self) -> list[str]:
        return sorted(
            secret_fields(self.contract.input_schema) | secret_fields(self.contract.output_schema)
        )

    def under(self, route: Route) -> Route:
        """The route, with the contract's policy wherever it is silent."""
        if not self._policy:
            return route
        if not self._merged or self._merged[0] is not route:
            own = {key: value for key, value in self._policy if getattr(route, key) is None}
            self._merged = route, route.model_copy(update=own)
        return self._merged[1]

    def restate(self, contract: Contract) -> None:
        """For a pass-through, whose owners may change its protos without a new version."""
        self.contract, self._compared = contract, []

    def regroup(self) -> None:
        """Members that are leaving get calls only until the router has reached another."""
        self.instances = [each for each in self.members if not each.leaving] or list(self.members)

    @property
    def usable(self) -> bool:
        return bool(self.instances) and not (self.cycle or self.disabled)

    @property
    def healthy(self) -> bool:
        """Whether a call that is meant for it will really go to it."""
        for instance in self.instances:
            if instance.responsive and not instance.breaker.resting:
                return not (self.cycle or self.disabled)
        return False

    @property
    def in_flight(self) -> int:
        return sum(each.gate.load for each in self.members) - self.queued

    @property
    def queued(self) -> int:
        return sum(each.gate.queued for each in self.members)

    @property
    def resting(self) -> int:
        """How many of its instances have an open breaker."""
        return sum(each.breaker.resting for each in self.instances)

    def recent_p99(self) -> float:
        """Of its successful calls. Infinite until there are enough to say."""
        if len(self.latencies) < _FEWEST_SAMPLES:
            return math.inf
        return sorted(self.latencies)[int(0.99 * len(self.latencies))]

    def slowest_lately(self) -> float:
        return max(self.latencies, default=math.inf)

    def schema_breaks(self, old: "Version") -> list[Break]:
        """How this version's schemas would break the callers of `old`."""
        for contract, breaks in self._compared:
            if contract is old.contract:
                return breaks
        breaks = input_breaks(old.contract, self.contract) + output_breaks(
            old.contract, self.contract
        )
        # What JSON callers would not notice can still break those with generated stubs.
        breaks = breaks or wire_breaks(old.contract, self.contract)
        self._compared = [(old.contract, breaks), *self._compared[:7]]
        return breaks
