"""Which instance of a version a call goes to."""

import random
from collections.abc import Container, Sequence

from skillway_router.fleet.instance import Instance


def pick(
    instances: Sequence[Instance], tried: Container[Instance], now: float, rng: random.Random
) -> Instance | None:
    """A resting instance that is due its probe, or else a healthy one."""
    healthy = []
    for instance in instances:
        if instance.responsive and instance not in tried:
            if not instance.breaker.resting:
                healthy.append(instance)
            elif instance.breaker.probe_is_due(now):
                return instance
    return less_loaded_of_two(healthy, rng)


def less_loaded_of_two(instances: Sequence[Instance], rng: random.Random) -> Instance | None:
    """Two at random, so that several routers do not all rush the same idle instance."""
    if len(instances) < 2:
        return instances[0] if instances else None
    first = rng.randrange(len(instances))
    one, other = instances[first], instances[first - 1 - rng.randrange(len(instances) - 1)]
    return one if one.gate.load <= other.gate.load else other
