"""Every service and version that the router knows, and which version is stable."""

import dataclasses
import math
from collections.abc import Callable

from skillway.contract import Contract, Effects
from skillway_router.fleet import dependencies
from skillway_router.fleet.compatibility import Break, effects_breaks
from skillway_router.fleet.instance import Instance
from skillway_router.fleet.version import Version


class Catalog:
    """A version outlives its last instance for a while, so that its promises still count."""

    def __init__(self, clock: Callable[[], float], *, allow_redefinition: bool = False) -> None:
        """With `allow_redefinition`, as under `dev`, the newest contract of a version wins."""
        self.services: dict[str, dict[str, Version]] = {}  # Versions run from the lowest.
        self._clock = clock
        self._allow_redefinition = allow_redefinition

    def join(self, instance: Instance) -> None:
        """Start sending calls to an instance. Raises `ValueError` if it is refused."""
        contract = instance.contract
        version = self.services.get(contract.name, {}).get(contract.version)
        if version and version.contract != contract:
            if version.instances and not self._allow_redefinition:
                raise ValueError(
                    f"its contract differs from that of the running {contract.label} in "
                    f"{_differences(version.contract, contract)}. Give it a new version"
                )
            version = None
        version = version or self._define(contract)
        version.instances.append(instance)
        version.empty_since = math.inf

    def leave(self, instance: Instance) -> None:
        contract = instance.contract
        version = self.services.get(contract.name, {}).get(contract.version)
        if version and instance in version.instances:
            version.instances.remove(instance)
            if not version.instances:
                version.empty_since = self._clock()

    def forget(self, name: str, number: str) -> None:
        versions = self.services.get(name, {})
        if versions.pop(number, None):
            if not versions:
                del self.services[name]
            self._find_cycles()

    def forget_abandoned(self, after: float) -> None:
        """Drop versions that have had no instance for `after` seconds, if another has some."""
        cutoff = self._clock() - after
        for name, versions in list(self.services.items()):
            if any(version.instances for version in versions.values()):
                for version in [each for each in versions.values() if each.empty_since <= cutoff]:
                    self.forget(name, version.number)

    def stable(self, name: str) -> Version:
        return next(iter(self.services[name].values()))

    def acting_stable(self, name: str) -> Version:
        """Stable or, while it has no instance, the lowest version that can stand in for it."""
        stable = self.stable(name)
        if not stable.instances:
            for version in self.services[name].values():
                if version.instances and not version.cycle and not self.breaks(stable, version):
                    return version
        return stable

    def effects(self, version: Version) -> Effects:
        return dependencies.total_effects(version.contract, self._all_contracts)

    def breaks(self, old: Version, new: Version) -> list[Break]:
        """How the callers of `old` would be broken by `new`."""
        return new.schema_breaks(old) + effects_breaks(self.effects(old), self.effects(new))

    def _define(self, contract: Contract) -> Version:
        version = Version(contract)
        versions = {**self.services.get(contract.name, {}), contract.version: version}
        self.services[contract.name] = dict(sorted(versions.items(), key=lambda item: item[1].rank))
        self._find_cycles()
        return version

    def _all_contracts(self, name: str) -> list[Contract]:
        return [version.contract for version in self.services.get(name, {}).values()]

    def _find_cycles(self) -> None:
        # Through stable versions only, so that a bad canary cannot put a sound agent out of use.
        for versions in self.services.values():
            for version in versions.values():
                version.cycle = dependencies.find_cycle(
                    version.contract,
                    lambda name: [self.stable(name).contract] if name in self.services else [],
                )


def _differences(one: Contract, other: Contract) -> str:
    names = (field.name for field in dataclasses.fields(Contract))
    return ", ".join(name for name in names if getattr(one, name) != getattr(other, name))
