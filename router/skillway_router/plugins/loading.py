"""Finds the configured plugins, checks them, and puts them in order."""

import contextlib
import graphlib
import importlib.metadata
import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import BaseModel

from skillway.errors import SetupError
from skillway.hints import suggest
from skillway.host.loader import importing
from skillway.host.settings import check_model
from skillway.plugins import PLUGINS, Plugin
from skillway_router.config.layers import Loaded


@dataclass(frozen=True)
class Recipe:
    """A different one means a reload."""

    name: str
    path: Path | None
    source: bytes | None
    settings: dict[str, Any]
    origin: str = field(compare=False)


@dataclass(frozen=True)
class Prepared:
    recipe: Recipe
    kind: type[Plugin]
    settings: BaseModel


def recipes_of(loaded: Loaded) -> dict[str, Recipe]:
    recipes = {}
    for name, entry in loaded.config.plugins.items():
        path, source = entry.path and loaded.resolve(entry.path, "plugins", name, "path"), None
        with contextlib.suppress(OSError):
            source = path.read_bytes() if path else None
        origin = loaded.origin("plugins", name).label
        recipes[name] = Recipe(name, path, source, entry.settings, origin)
    return recipes


def prepare(recipe: Recipe) -> Prepared:
    """Raises `SetupError`."""
    try:
        kind = _from_file(recipe, recipe.path) if recipe.path else installed(recipe.name)
        check_version(kind)
        return Prepared(recipe, kind, check_model(recipe.name, kind.Settings, recipe.settings))
    except SetupError as error:
        raise SetupError(f"{recipe.origin}: the plugin '{recipe.name}': {error}") from None


def in_order(prepared: dict[str, Prepared]) -> list[str]:
    """As they are listed, but each after those that it requires. Raises `SetupError`."""
    needs = {name: list(each.kind.requires) for name, each in prepared.items()}
    for name, each in prepared.items():
        if missing := next((it for it in needs[name] if it not in prepared), None):
            raise SetupError(
                f"{each.recipe.origin}: the plugin '{name}' requires '{missing}'. "
                "Add that under `plugins`."
            )
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        raise SetupError(f"Plugins require each other: {' -> '.join(error.args[1])}.") from None

    def after_its_needs(name: str) -> list[str]:
        return [*(each for need in needs[name] for each in after_its_needs(need)), name]

    return list(dict.fromkeys(each for name in needs for each in after_its_needs(name)))


def installed(name: str) -> type[Plugin]:
    offered = importlib.metadata.entry_points(group=PLUGINS)
    if name not in offered.names:
        hint = suggest(name, offered.names)
        raise SetupError(f"it is not installed. Install it, or give its `path`. {hint}")
    with importing(offered[name].value):
        kind = offered[name].load()
    if not (isinstance(kind, type) and issubclass(kind, Plugin)):
        raise SetupError(f"{offered[name].value} must be a subclass of skillway.plugins.Plugin.")
    return kind


def check_version(kind: type[Plugin]) -> None:
    ours = importlib.metadata.version("skillway")
    try:
        fits = SpecifierSet(kind.skillway).contains(ours, prereleases=True)
    except InvalidSpecifier:
        raise SetupError('its `skillway` must be a range of versions, like ">=0.1,<0.2".') from None
    if not fits:
        raise SetupError(f"it needs Skillway {kind.skillway}, and this is {ours}. Upgrade one.")
    if isinstance(kind.requires, str):
        raise SetupError('its `requires` must be a list of names, such as ["audit"].')


def _from_file(recipe: Recipe, path: Path) -> type[Plugin]:
    if recipe.source is None:
        raise SetupError(f"{path} cannot be read. Give the path of a Python file.")
    # From the bytes that were compared, and past any cached bytecode.
    name = f"_skillway_plugin_{recipe.name}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    with importing(path):
        exec(compile(recipe.source, path, "exec"), vars(module))
    own = {it for it in vars(module).values() if isinstance(it, type) and it.__module__ == name}
    if len(kinds := [each for each in own if issubclass(each, Plugin)]) != 1:
        raise SetupError(f"{path} must define one subclass of Plugin, and has {len(kinds)}.")
    return kinds[0]
