"""Finds what would go wrong in a project, from its configuration and contracts."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from skillway import tasks
from skillway.contract import Contract, Effects, parse_version
from skillway.errors import SetupError
from skillway.hints import suggest
from skillway.processes import Nursery
from skillway_cli import output
from skillway_cli.definition_review import DefinitionReview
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
    # What is missing here may be running elsewhere.
    incomplete = discovery.addresses or discovery.dns or discovery.kubernetes
    definitions = DefinitionReview(plan)
    if known and not plan.errors:  # Or it may be in the file that did not load.
        missing = _missing_names(known, loaded, definitions)
        (report.warnings if incomplete else report.errors).extend(missing)
    for each in definitions.problems({name: _serving(name, known, loaded) for name in known}):
        (report.errors if each.is_certain else report.warnings).append(str(each))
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
    report.warnings += _unpriced_budgets(known, loaded)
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


def _serving(name: str, known: dict[str, list[Contract]], loaded: Loaded) -> Contract:
    """The version that gets the most calls, with the effects of all that it uses."""
    weights = loaded.config.route(name).weights
    contract = max(known[name], key=lambda each: weights.get(each.version, 0))
    effects = dependencies.total_effects(contract, lambda used: known.get(used, ()))
    return replace(contract, effects=effects)


def _unpriced_budgets(known: dict[str, list[Contract]], loaded: Loaded) -> Iterator[str]:
    for name, contracts in known.items():
        budget = loaded.config.route(name).budget
        written = [vars(budget)] if budget else [it.policy.get("budget", {}) for it in contracts]
        if not any(each.get("cost") for each in written):
            continue
        beneath = [name]
        for each in beneath:  # Which grows meanwhile.
            route, versions = loaded.config.route(each), known.get(each, ())
            used = [*route.fallback, *(used for version in versions for used in version.uses)]
            beneath += [it for it in dict.fromkeys(used) if it not in beneath]
            if not route.prices and any(map(_is_a_model, versions)):
                yield (
                    f"'{name}' has a budget.cost, which the model '{each}' does not count against. "
                    f"Give routes.{each}.prices."
                )


def _is_a_model(contract: Contract) -> bool:
    takes, gives = (
        it.get("properties", ()) for it in (contract.input_schema, contract.output_schema)
    )
    return not contract.is_agent and "messages" in takes and "message" in gives


def _missing_names(
    known: dict[str, list[Contract]], loaded: Loaded, definitions: DefinitionReview
) -> Iterator[str]:
    def absent(name: str) -> str:
        return f"'{name}', which the project does not have. {suggest(name, known)}"

    def is_missing(name: str) -> bool:
        return name not in known and not server_of(name, loaded.config.mcp_servers)

    for contract in (each for contracts in known.values() for each in contracts):
        mentions = [(name, f"{at}: ") for name, at in definitions.mentions.get(contract.label, ())]
        for name, where in mentions or [(name, "") for name in contract.uses]:
            if is_missing(name):
                yield f"{where}{contract.label} uses {absent(name)}"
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


def _as_needed_of(contract: Contract, fallback: Contract) -> Contract:
    """A fallback whose answers are checked as they come may do without optional fields."""
    schema = contract.output_schema
    if fallback.effects is Effects.SIDE_EFFECTS or "properties" not in schema:
        return contract
    needed = {*schema.get("required", ()), *fallback.output_schema.get("properties", ())}
    fields = {name: each for name, each in schema["properties"].items() if name in needed}
    return replace(contract, output_schema=schema | {"properties": fields})


def _unfit_fallbacks(
    known: dict[str, list[Contract]], loaded: Loaded
) -> Iterator[tuple[bool, str]]:
    for name, route in loaded.config.routes.items():
        where = loaded.origin("routes", name, "fallback").label
        if name in route.fallback:
            yield True, f"{where}: '{name}' cannot be its own fallback."
        for other in route.fallback:
            if name in known and other in known:
                for each in _breaks(
                    _as_needed_of(known[name][0], known[other][0]), known[other][0], known
                ):
                    # The router passes over a fallback only for the calls that it does not accept.
                    serious = each.certain and each.side != "input"
                    yield (
                        serious,
                        f"{where}: against '{name}', its fallback '{other}' differs: {each}.",
                    )
