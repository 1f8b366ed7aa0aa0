"""Finds what would go wrong in a project, from its configuration and contracts."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from skillway import tasks
from skillway.contract import Contract, parse_version
from skillway.errors import SetupError
from skillway.hints import suggest
from skillway.processes import Nursery
from skillway_cli import output
from skillway_cli.supervisor.planner import Plan, Planner
from skillway_router.config.layers import Layers, Loaded
from skillway_router.config.mcp import server_of
from skillway_router.fleet import compatibility, dependencies

NOTICE_AFTER = 5.0
LOAD_TIMEOUT = 120.0
NO_PROJECT = "There is no skillway.yaml here, and no service. Name a file or folder."


@dataclass
class Report:
    services: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def review_project(layers: Layers, targets: Sequence[str]) -> Report:
    try:
        loaded = layers.load()
    except SetupError as error:
        return Report(errors=str(error).splitlines())
    plan = inspect_project(loaded, targets)
    report = review(plan, loaded)
    report.errors[:0] = plan.errors
    report.warnings += unset_variables(loaded)
    if not (plan.launches or plan.errors or layers.project_file):
        report.errors.append(NO_PROJECT)
    return report


def inspect_project(loaded: Loaded, targets: Sequence[str], *, runs_here: bool = True) -> Plan:
    with Nursery() as nursery:
        return asyncio.run(_plan(Planner(targets, nursery, runs_here=runs_here), loaded))


async def _plan(planner: Planner, loaded: Loaded) -> Plan:
    await planner.refresh(loaded)
    if not await tasks.until(lambda: not planner.loading, NOTICE_AFTER):
        output.note(f"Still loading: {', '.join(planner.loading)}")
        await tasks.until(lambda: not planner.loading, LOAD_TIMEOUT)
    plan = planner.plan()
    for target in planner.loading:
        plan.errors.append(
            f"{target} takes over {LOAD_TIMEOUT:g} s to import. Move slow work to `on_start`."
        )
    await planner.stop()
    return plan


def review(plan: Plan, loaded: Loaded) -> Report:
    known: dict[str, list[Contract]] = {}
    for contract in sorted(plan.contracts, key=lambda each: parse_version(each.version)):
        known.setdefault(contract.name, []).append(contract)
    report = Report(sorted(contract.label for contract in plan.contracts))
    discovery = loaded.config.discovery
    # What is missing here may be running elsewhere, or be in a file that did not load.
    incomplete = discovery.addresses or discovery.dns or discovery.kubernetes or plan.errors
    if known:
        (report.warnings if incomplete else report.errors).extend(_missing_names(known, loaded))
    cycles = (
        dependencies.find_cycle(each, lambda name: known.get(name, ())) for each in plan.contracts
    )
    one_of_each = {
        frozenset(cycle.split()): cycle for cycle in sorted(filter(None, cycles), reverse=True)
    }
    report.errors += [
        f"Agents use each other in a circle: {each}." for each in one_of_each.values()
    ]
    for certain, problem in _unfit_fallbacks(known, loaded):
        (report.errors if certain else report.warnings).append(problem)
    report.warnings += _breaking_weights(known, loaded)
    report.warnings += _idle_mcp_routes(known, loaded)
    return report


def unset_variables(loaded: Loaded) -> Iterator[str]:
    for name, entry in loaded.config.services.items():
        for variable in sorted(set(entry.env) - os.environ.keys()):
            where = loaded.origin("services", name, "env").label
            yield f"{where}: '{name}' lists {variable}, which is not set."
    for name, server in loaded.config.mcp_servers.items():
        for variable in sorted(set(server.variables) - os.environ.keys()):
            where = loaded.origin("mcp_servers", name).label
            yield f"{where}: '{name}' lists {variable}, which is not set."


def _idle_mcp_routes(known: dict[str, list[Contract]], loaded: Loaded) -> Iterator[str]:
    for name in sorted(loaded.config.mcp_servers.keys() - known.keys()):
        for key in sorted(loaded.config.route(name).model_fields_set - {"effects"}):
            where = loaded.origin("routes", name, key).label
            yield f"{where}: an MCP server's route takes only `effects`. Set it for {name}_TOOL."


def _missing_names(known: dict[str, list[Contract]], loaded: Loaded) -> Iterator[str]:
    def absent(name: str) -> str:
        return f"'{name}', which the project does not have. {suggest(name, known)}"

    def is_missing(name: str) -> bool:
        return name not in known and not server_of(name, loaded.config.mcp_servers)

    for contracts in known.values():
        for contract in contracts:
            yield from (
                f"{contract.label} uses {absent(n)}" for n in contract.uses if is_missing(n)
            )
    for name, route in loaded.config.routes.items():
        if route.backends or "." in name:  # A pass-through, which runs elsewhere.
            continue
        if is_missing(name):
            yield f"{loaded.origin('routes', name).label}: the route is for {absent(name)}"
        elif name in known and (
            unknown := route.weights.keys() - (versions := [c.version for c in known[name]])
        ):
            yield (
                f"{loaded.origin('routes', name, 'weights').label}: '{name}' has no version "
                f"{min(unknown)}. It has {', '.join(versions)}."
            )
        where = loaded.origin("routes", name, "fallback").label
        yield from (
            f"{where}: it falls back to {absent(n)}" for n in route.fallback if is_missing(n)
        )


def _breaking_weights(known: dict[str, list[Contract]], loaded: Loaded) -> Iterator[str]:
    for name, (lowest, *others) in known.items():
        for other in others:
            if loaded.config.route(name).weights.get(other.version):
                where = loaded.origin("routes", name, "weights").label
                for each in _breaks(lowest, other, known):
                    yield f"{where}: {other.label} could break callers of {lowest.version}: {each}."


def _breaks(
    old: Contract, new: Contract, known: dict[str, list[Contract]]
) -> list[compatibility.Break]:
    effects = (
        dependencies.total_effects(each, lambda name: known.get(name, ())) for each in (old, new)
    )
    return [
        *compatibility.effects_breaks(*effects),
        *compatibility.input_breaks(old, new),
        *compatibility.output_breaks(old, new),
    ]


def _unfit_fallbacks(
    known: dict[str, list[Contract]], loaded: Loaded
) -> Iterator[tuple[bool, str]]:
    for name, route in loaded.config.routes.items():
        where = loaded.origin("routes", name, "fallback").label
        if name in route.fallback:
            yield True, f"{where}: '{name}' cannot be its own fallback."
        for other in route.fallback:
            if name in known and other in known:
                for each in _breaks(known[name][0], known[other][0], known):
                    # The router passes over a fallback only for the calls that it does not accept.
                    serious = each.certain and each.side != "input"
                    yield (
                        serious,
                        f"{where}: against '{name}', its fallback '{other}' differs: {each}.",
                    )
