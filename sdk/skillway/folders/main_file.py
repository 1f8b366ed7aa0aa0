"""Imports a folder's `main.py`, and checks that its `run` fits the inputs."""

import codecs
import inspect
import sys
from collections.abc import Callable
from inspect import Parameter
from pathlib import Path
from types import ModuleType
from typing import Any

from skillway.config.fields import defaults_of
from skillway.config.place import Place
from skillway.contract import JsonSchema
from skillway.errors import SetupError
from skillway.hints import suggest
from skillway.host.loader import import_as, importing, is_authors

_MODULE = "_skillway_main"
_CONTEXT = "ctx"

_folders_on_path: list[Path] = []


def import_run(file: Path) -> Callable[..., Any]:
    module = _import(file.parent.resolve() / file.name)
    run: Callable[..., Any] | None = getattr(module, "run", None)
    if run is None:
        own = [
            name
            for name, each in vars(module).items()
            if inspect.isfunction(each) and each.__module__ == _MODULE
        ]
        found = f" It defines {', '.join(own)}." if own else ""
        raise SetupError(
            f"{file} has no `run`. Define `def run(**inputs)` at its top level.{found}"
        )
    if not callable(run) or inspect.isclass(run):
        raise SetupError(f"{file}: `run` must be a function, such as `def run(**inputs)`.")
    return run


def _import(file: Path) -> ModuleType:
    with importing(file):
        source = file.read_bytes()
    if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise SetupError(f"{file} is saved as UTF-16, which Python cannot run. Save it as UTF-8.")
    _make_importable(file.parent)
    with importing(file):
        # As a package too, so that `from . import utils` works as well as `import utils`.
        return import_as(_MODULE, file, submodule_search_locations=[str(file.parent)])


def _make_importable(folder: Path) -> None:
    """Instead of the folder before it: a test may load several, each with its own `utils.py`."""
    while _folders_on_path:
        earlier = _folders_on_path.pop()
        if str(earlier) in sys.path:
            sys.path.remove(str(earlier))
        for name in [name for name, each in sys.modules.copy().items() if _is_in(earlier, each)]:
            del sys.modules[name]
    sys.path.insert(0, str(folder))
    _folders_on_path.append(folder)


def _is_in(folder: Path, module: object) -> bool:
    facts = getattr(module, "__dict__", {})  # Asking a lazy module for an attribute would load it.
    places = [facts["__file__"]] if facts.get("__file__") else facts.get("__path__") or ()
    # A virtual environment may lie inside the folder.
    return any(str(each).startswith(f"{folder}/") and is_authors(str(each)) for each in places)


def check_fit(run: Callable[..., Any], inputs: JsonSchema, place: Place) -> str | None:
    """Raise unless every valid input can be passed to `run`. Return its context's parameter."""
    code = getattr(inspect.unwrap(run), "__code__", None)
    where = f"{code.co_filename}:{code.co_firstlineno}" if code else "main.py"
    if inspect.isgeneratorfunction(run) or inspect.isasyncgenfunction(run):
        raise SetupError(f"{where}: `run` yields. Send events with ctx.emit, and return a dict.")
    fields = inputs["properties"]
    always_given = {*inputs.get("required", ()), *defaults_of(inputs)}
    parameters = inspect.signature(run).parameters.values()
    named = [
        each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    ]
    names = {each.name for each in named}
    context = _CONTEXT if _CONTEXT in names - fields.keys() else None
    for parameter in named:
        name = parameter.name
        if parameter.kind is Parameter.POSITIONAL_ONLY:
            raise SetupError(f"{where}: `run` gets '{name}' by name, so remove the `/` after it.")
        if parameter.default is not Parameter.empty or name == context or name in always_given:
            continue
        if name in fields:
            raise SetupError(
                f"{where}: `run` needs '{name}', which is optional in {place / name}. "
                "Give it a default in either file."
            )
        as_whole = len(names - {context}) == 1 and name in ("input", "inputs", "args", "params")
        hint = f"To get them all, write `run(**{name})`." if as_whole else suggest(name, fields)
        raise SetupError(
            f"{where}: `run` needs '{name}', which is not among the inputs in {place}. {hint}"
        )
    if not any(each.kind is Parameter.VAR_KEYWORD for each in parameters):
        for name in fields:
            if name not in names:
                raise (place / name).fault(
                    f"`run` in {where} does not take it. Add that parameter, or `**inputs`"
                )
    return context
