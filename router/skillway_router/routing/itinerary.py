"""Where a call goes next, and whether it may go anywhere after a failure.

The order is another instance, then the stable version, then the route's fallbacks, and last of all
an instance that is resting.
"""

from collections.abc import Iterator

from skillway.contract import Effects
from skillway.errors import Blame, MeshError, OutcomeUnknown, SkillError, Unavailable
from skillway.schema import Mismatch
from skillway_router.fleet.instance import Instance
from skillway_router.fleet.version import Version
from skillway_router.routing import balancer
from skillway_router.routing.call import Call
from skillway_router.routing.choice import choose_version
from skillway_router.routing.mesh import Mesh

Stop = tuple[Version, Instance]


class Itinerary:
    def __init__(self, call: Call, chosen: Version | None, mesh: Mesh) -> None:
        """`chosen` is None for a service that has never been up, but has fallbacks."""
        self.call = call
        self.chosen = chosen
        self.mesh = mesh
        self.tried: tuple[Instance, ...] = ()
        self._failed: tuple[Version, ...] = ()  # Once for each attempt that may have started.
        self._repeating = False  # The last attempt may have started, so the next is a retry.
        self._lost: Instance | None = None
        self._alternatives: list[Version] | None = None
        self._error: MeshError | None = None
        self._notes: tuple[str, ...] = ()

    def next_stop(self) -> Stop:
        """Raises the call's error when there is nowhere left to go."""
        run = self.call.run
        if not (stop := self._healthy_stop() or self._last_resort()):
            raise self._final_error()
        if self._repeating:
            if not run.can_retry(self._lost):
                self._notes += ("The run has used up limits.max_retries_per_run.",)
                raise self._final_error()
            run.spend_retry(self._lost)
        version, instance = stop
        self.tried += (instance,)
        if not self.call.request.version:
            run.versions[version.name] = version
        return stop

    def record_failure(self, stop: Stop, error: MeshError) -> None:
        """Raises the call's error unless it is safe, and worthwhile, to try elsewhere."""
        version, instance = stop
        if error.blame not in (Blame.BACKEND, Blame.OVERLOAD):
            raise error
        self._repeating = error.started
        if error.started:
            if self.mesh.catalog.effects(version) is Effects.SIDE_EFFECTS:
                raise error
            self._lost = instance if isinstance(error, OutcomeUnknown) else None
            if self._lost:  # It is safe to repeat, so the caller need not wonder.
                error = Unavailable(error.message, service=error.service, started=True)
            if self.call.streamed:
                raise error
            self._failed += (version,)
        # The first real failure says more than a later refusal or a fallback's own trouble.
        if self._error is None or (error.started and not self._error.started):
            self._error = error

    def could_leave(self, stop: Stop, *, started: bool) -> bool:
        """Whether giving up on an attempt would lead somewhere healthy."""
        version, instance = stop
        if started and (
            self.call.streamed
            or self.mesh.catalog.effects(version) is Effects.SIDE_EFFECTS
            or not self.call.run.can_retry(instance)
        ):
            return False
        return self._healthy_stop(failing=version if started else None) is not None

    def _healthy_stop(self, failing: Version | None = None) -> Stop | None:
        now = self.mesh.clock()
        for version in self._versions(failing):
            if instance := balancer.pick(version.instances, self.tried, now, self.mesh.rng):
                return version, instance
        return None

    def _last_resort(self) -> Stop | None:
        """A breaker only redirects, or one caller's poison input could close a service to all."""
        # Waiting on an unresponsive instance is better than nothing, but not than a real error.
        for responsive in (True,) if self._failed else (True, False):
            for version in self._versions():
                untried = (each for each in version.instances if each not in self.tried)
                usable = [each for each in untried if each.responsive == responsive]
                if instance := balancer.less_loaded_of_two(usable, self.mesh.rng):
                    return version, instance
        return None

    def _versions(self, failing: Version | None = None) -> Iterator[Version]:
        def has_retries(version: Version) -> bool:
            failures = self._failed.count(version) + (version is failing)
            return not failures or failures <= self.mesh.config.route(version.name).retries

        if self.chosen and has_retries(self.chosen):
            yield self.chosen
        if not self.call.request.version:
            if self._alternatives is None:
                self._alternatives = list(self._find_alternatives())
            yield from filter(has_retries, self._alternatives)

    def _find_alternatives(self) -> Iterator[Version]:
        call, config, catalog = self.call, self.mesh.config, self.mesh.catalog
        target = call.request.target
        for name in dict.fromkeys([target, *config.route(target).fallback]):
            if name not in catalog.services:
                self._notes += (f"Its fallback '{name}' is not running.",) * (name != target)
                continue
            versions = [catalog.acting_stable(name)]
            if name != target:
                weights = config.route(name).weights
                versions.insert(0, choose_version(name, call, weights, catalog, self.mesh.rng))
            for version in dict.fromkeys(versions):
                if version is self.chosen:
                    continue
                if objection := self._objection_to(version):
                    self._notes += (f"{version.contract.label} could not take over: {objection}.",)
                else:
                    yield version

    def _objection_to(self, version: Version) -> str | None:
        catalog, chosen = self.mesh.catalog, self.chosen
        if version.cycle or version.name in self.call.ancestors:
            return "it would call itself in a circle"
        try:
            version.input.check(self.call.request.payload, self.mesh.config.limits.max_json_nesting)
        except Mismatch as mismatch:
            return f"it does not accept the input, as {mismatch}"
        if chosen is None:
            return None
        effects = catalog.effects(version)
        if effects > catalog.effects(chosen):
            return f"its effects, {effects.name}, are less safe"
        # A fallback's output is checked when it comes, but that is too late for a side effect.
        if version.name != chosen.name and effects is Effects.SIDE_EFFECTS:
            breaks = (each for each in version.schema_breaks(chosen) if each.side == "output")
            return next(map(str, breaks), None)
        return None

    def _final_error(self) -> MeshError:
        error = self._error or self._no_instance()
        if self._notes and not isinstance(error, SkillError):
            error.message = " ".join([error.message, *self._notes])
        return error

    def _no_instance(self) -> Unavailable:
        name, catalog = self.call.request.target, self.mesh.catalog
        label = self.chosen.contract.label if self.chosen else name
        message = f"No instance of {label} is ready. Start one; `skillway list` shows what is down."
        if self.chosen and not self.call.request.version:
            for other in catalog.services.get(name, {}).values():
                if other.instances and (breaks := catalog.breaks(self.chosen, other)):
                    message += f" {other.number} cannot stand in: {breaks[0]}."
        return Unavailable(message, service=name)
