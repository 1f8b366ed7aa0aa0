"""What routing decides with."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from skillway.alarms import Alarms
from skillway.errors import RateLimited
from skillway_router.access.rates import Rates
from skillway_router.config.model import Config, Route
from skillway_router.events.bus import Bus
from skillway_router.fleet.catalog import Catalog
from skillway_router.fleet.version import Version
from skillway_router.rollouts.traffic import Traffic
from skillway_router.routing.call import Run
from skillway_router.routing.observer import Observer


@dataclass(frozen=True, slots=True)
class Mesh:
    """A call keeps the one that it began with, so a reload never gives it half of each."""

    config: Config
    catalog: Catalog
    clock: Callable[[], float]
    rng: random.Random
    alarms: Alarms
    traffic: Traffic
    bus: Bus
    rates: Rates
    observer: Observer

    def weights(self, name: str) -> dict[str, float]:
        return self.traffic.weights(name, self.config.route(name).weights)

    def route(self, name: str, version: Version | None) -> Route:
        route = self.config.route(name)
        return version.under(route) if version else route

    def rate_refusal(self, name: str, route: Route, run: Run) -> RateLimited | None:
        if not (limit := route.rate_limit):
            return None
        user, now = run.identity.user, self.clock()
        return self.rates.refusal(name, limit, user, now, is_shadow=run.is_shadow)

    def pay(self, name: str, route: Route, run: Run) -> None:
        if route.rate_limit:
            self.rates.spend(name, route.rate_limit, run.identity.user, self.clock())

    def timeout(self, name: str, version: Version | None) -> float:
        """The route's, or else the contract's, or else the default for its kind."""
        if timeout := self.config.route(name).timeout or (version and version.contract.timeout):
            return timeout
        limits = self.config.limits
        return (
            limits.skill_timeout
            if version and not version.contract.is_agent
            else limits.agent_timeout
        )
