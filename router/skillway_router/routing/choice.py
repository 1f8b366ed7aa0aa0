"""Which version of a service a call goes to."""

import hashlib
import math
import random
from collections.abc import Mapping

from skillway.contract import full_version
from skillway.errors import MeshError, MissingDependency, UnknownService, UnknownVersion
from skillway.hints import quoted, suggest
from skillway_router.fleet.catalog import Catalog
from skillway_router.fleet.version import Version
from skillway_router.routing.call import Call


def choose_version(
    name: str, call: Call, weights: Mapping[str, float], catalog: Catalog, rng: random.Random
) -> Version:
    """The version for a call that is not pinned. It has no instances only if none would do."""
    if kept := call.run.versions.get(name):
        return kept if kept.instances else catalog.acting_stable(name)
    if not weights:
        return catalog.acting_stable(name)
    number = (
        sticky_choice(weights, name, call.sticky_key) if call.sticky_key else _draw(weights, rng)
    )
    return version_or_stable(name, number, catalog)


def version_or_stable(name: str, number: str, catalog: Catalog) -> Version:
    version = catalog.services[name].get(number)
    if version and version.instances and not version.cycle:
        return version
    return catalog.acting_stable(name)


def _draw(weights: Mapping[str, float], rng: random.Random) -> str:
    return rng.choices(list(weights), list(weights.values()))[0]


def sticky_choice(weights: Mapping[str, float], name: str, key: str) -> str:
    """Weighted rendezvous hashing.

    Every router gets the same answer, and raising a version's weight only ever moves keys to it.
    """

    def score(number: str) -> float:
        digest = hashlib.blake2b(f"{name}\0{number}\0{key}".encode(), digest_size=6).digest()
        return weights[number] / -math.log((int.from_bytes(digest) + 0.5) / 2**48)

    return max(weights, key=score)


def pinned_version(name: str, pin: str, catalog: Catalog) -> Version:
    versions = catalog.services[name]
    try:
        return versions.get(pin) or versions[full_version(pin)]
    except (KeyError, ValueError):
        raise UnknownVersion(
            f"'{name}' has no version {quoted(pin)}. It has {', '.join(versions)}.", service=name
        ) from None


def unknown_service(name: str, catalog: Catalog, agent: str | None = None) -> MeshError:
    hint = suggest(name, catalog.services) if catalog.services else "Nothing is running yet."
    if agent:
        message = f"'{agent}' uses '{name}', which is not running. Start it. {hint}"
        return MissingDependency(message, service=name)
    return UnknownService(f"There is no service {quoted(name)}. {hint}")
