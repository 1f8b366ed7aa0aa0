"""What a version must pass before it is given any traffic."""

from skillway.errors import BreakingChange, Refused
from skillway_router.fleet.catalog import Catalog
from skillway_router.fleet.version import Version
from skillway_router.rollouts.state import Rollout, store_contract

_MOST_SHOWN = 5


def check_ready(version: Version, catalog: Catalog) -> None:
    label = version.contract.label
    if version.cycle:
        raise Refused(
            f"{label} uses agents in a circle: {version.cycle}. Remove one of those uses."
        )
    if version.disabled:
        raise Refused(f"{label} is disabled. Put it back with `skillway enable` first.")
    if not version.instances:
        raise Refused(
            f"{label} has no ready instance. Start one; `skillway list` shows what is down."
        )
    stable = catalog.stable(version.name).contract
    for name in version.contract.uses:
        if name not in catalog.services and name not in stable.uses:
            raise Refused(f"{label} uses '{name}', which is not running. Start it first.")


def check_contract(candidate: Version, catalog: Catalog, *, allow_breaking: bool) -> str:
    """Returns what to put on record about any break that was allowed."""
    stable = catalog.stable(candidate.name)
    if not (breaks := catalog.breaks(stable, candidate)):
        return ""
    agents = [
        version.contract.label
        for versions in catalog.services.values()
        for version in versions.values()
        if candidate.name in version.contract.uses
    ]
    findings = (
        f"{_some(list(map(str, breaks)), '; ')}. Agents affected: {_some(agents, ', ') or 'none'}"
    )
    if not allow_breaking:
        raise BreakingChange(
            f"{candidate.contract.label} could break the callers of {stable.number}, so it needs a "
            f"compatible contract or --allow-breaking: {findings}."
        )
    return f", allowing that {findings}"


def has_changed(rollout: Rollout, name: str, catalog: Catalog) -> bool:
    """Whether the candidate is no longer what passed the gate, as after a save under `dev`."""
    version = catalog.version(name, rollout.candidate)
    return version is not None and store_contract(version.contract) != rollout.candidate_contract


def _some(items: list[str], separator: str) -> str:
    more = [f"and {len(items) - _MOST_SHOWN} more"] if len(items) > _MOST_SHOWN else []
    return separator.join([*items[:_MOST_SHOWN], *more])
