"""`skillway plugins`."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from skillway import Admin
from skillway.errors import RouterUnreachable, SetupError
from skillway_cli import output
from skillway_cli.commands import options

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from skillway_router.config.layers import Loaded


@dataclass
class _Entry:
    name: str
    kind: str
    source: str
    state: str
    problem: str = ""


def plugins(
    config: options.ConfigFile = None,
    router: options.RouterAddress = None,
    as_json: options.AsJson = False,
) -> None:
    """List the plugins and packaged services that are here, their state, and why one failed."""
    from importlib.metadata import entry_points

    from skillway.plugins import SERVICES

    entries = {each.name: each for each in _local(options.project(None, config)[0].load())}
    # With no router, "enabled" is as much as can be said.
    with contextlib.suppress(*([] if router else [RouterUnreachable])):
        for status in Admin(options.find_router(router)).services().plugins:
            entry = entries.setdefault(status.name, _Entry(status.name, "plugin", "the router", ""))
            entry.state, entry.problem = "running" if status.running else "failed", status.problem
    offered = sorted(entry_points(group=SERVICES), key=lambda each: each.name)
    found = [
        *entries.values(),
        *(_Entry(it.name, "service", _package(it), "installed") for it in offered),
    ]
    if as_json:
        output.print_json([vars(each) for each in found])
    elif found:
        output.print_table(
            ["NAME", "KIND", "FROM", "STATE", "PROBLEM"], ([*vars(it).values()] for it in found)
        )
    else:
        output.say("No plugin is installed or configured. `skillway init --plugin` starts one.")


def _local(loaded: "Loaded") -> Iterator[_Entry]:
    from importlib.metadata import entry_points

    from skillway.plugins import PLUGINS
    from skillway_router.plugins import loading

    recipes = loading.recipes_of(loaded)
    packages = {each.name: _package(each) for each in entry_points(group=PLUGINS)}
    for name in dict.fromkeys([*recipes, *sorted(packages)]):
        recipe = recipes.get(name)
        source = str(recipe.path) if recipe and recipe.path else packages.get(name, "")
        try:
            if not recipe:
                loading.check_version(loading.installed(name))
            elif missing := set(loading.prepare(recipe).kind.requires) - recipes.keys():
                raise SetupError(f"It requires '{min(missing)}'. Add that under `plugins`.")
        except SetupError as error:
            yield _Entry(name, "plugin", source, "failed", str(error))
        else:
            yield _Entry(name, "plugin", source, "enabled" if recipe else "installed")


def _package(entry: "EntryPoint") -> str:
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.value
