"""Questions about the graph of who uses whom."""

from collections.abc import Callable, Iterable

from skillway.contract import Contract, Effects

Lookup = Callable[[str], Iterable[Contract]]


def find_cycle(contract: Contract, lookup: Lookup) -> str | None:
    """The shortest way from a service back to itself, as `a -> b -> a`."""
    paths = [[contract.name, name] for name in contract.uses]
    seen = set(contract.uses)
    for path in paths:
        if path[-1] == contract.name:
            return " -> ".join(path)
        for name in sorted({name for used in lookup(path[-1]) for name in used.uses} - seen):
            seen.add(name)
            paths.append([*path, name])
    return None


def total_effects(
    contract: Contract, lookup: Lookup, *, unknown: Effects = Effects.SIDE_EFFECTS
) -> Effects:
    """The worst of a service's own effects and those of everything beneath it."""
    worst, pending, seen = contract.effects, list(contract.uses), set(contract.uses)
    while pending:
        used = list(lookup(pending.pop()))
        worst = max(worst, max((each.effects for each in used), default=unknown))
        unseen = {name for each in used for name in each.uses} - seen
        seen |= unseen
        pending += unseen
    return worst
