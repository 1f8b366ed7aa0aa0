"""Finds the services in a file, a module or a skill's folder."""

import contextlib
import importlib
import importlib.util
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from skillway import secrets
from skillway.errors import SetupError
from skillway.folders import layout
from skillway.hints import suggest
from skillway.service import Service

_Services = dict[str, Service[..., Any]]

_LIBRARIES = [Path(sysconfig.get_path(kind)).resolve() for kind in ("stdlib", "purelib", "platlib")]
_INSTALLED = [*_LIBRARIES, Path(__file__).resolve().parents[1]]


def split_target(target: str) -> tuple[str, str | None]:
    """`PATH:NAME` picks one service from a file."""
    source, colon, name = target.rpartition(":")
    return (
        (source, name)
        if colon and "/" not in name and not Path(target).exists()
        else (target, None)
    )


def is_path(source: str) -> bool:
    return source.endswith((".py", ".yaml", ".yml")) or not all(
        part.isidentifier() for part in source.split(".")
    )


def locate(target: str, base: Path) -> str:
    """A target with its path made absolute. A module's name stays as it is."""
    source, picked = split_target(target)
    path = Path(os.path.normpath(base / source))
    if not is_path(source) and not layout.is_folder_not_module(path):
        return target
    return f"{layout.folder_of(path) or path}{'' if picked is None else f':{picked}'}"


def load_services(target: str, *, runs_here: bool = True) -> dict[str, Service[..., Any]]:
    """The services that `PATH`, `PATH:NAME` or a module defines, by their names in the module.

    Unless it `runs_here`, a folder's command need not be on this machine.
    """
    source, wanted = split_target(target)
    if is_path(source) and Path(source).is_dir():
        from skillway.folders.loading import load_folder  # Others start faster without YAML.

        service: Service[..., Any] = load_folder(Path(source), runs_here=runs_here)
        own = services = {service.contract.name: service}
    else:
        own, services = _import_services(source)
    if wanted is None:
        return own
    if picked := {
        name: each for name, each in services.items() if wanted in (name, each.contract.name)
    }:
        return {wanted: picked[wanted]} if wanted in picked else picked
    known = {each.contract.name for each in services.values()}
    raise SetupError(f"{source} has no service '{wanted}'. {suggest(wanted, known)}")


def _import_services(source: str) -> tuple[_Services, _Services]:
    """Those that a file or module defines, and all that it has names for."""
    if is_path(source) and not Path(source).is_file():
        raise SetupError(f"There is no file {source}, nor a folder of that name.")
    with importing(source):
        module = _import_file(Path(source)) if is_path(source) else _import_module(source)
    services = {name: each for name, each in vars(module).items() if isinstance(each, Service)}
    # Not those that it imported from other files, and each only once.
    own = {each: name for name, each in services.items() if each.__module__ == module.__name__}
    return {name: each for each, name in own.items()}, services


@contextlib.contextmanager
def importing(source: str | Path) -> Iterator[None]:
    """Turns whatever an author's code raises as it loads into a `SetupError`."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise SetupError(f"{source} does not load.\n{describe_exception(error)}") from error


def _import_module(name: str) -> ModuleType:
    """A module, or one that an installed package offers under this name."""
    from importlib.metadata import entry_points

    from skillway.plugins import SERVICES

    is_bare = "." not in name and not Path(f"{name}.py").exists() and not Path(name).is_dir()
    for offered in entry_points(group=SERVICES, name=name) if is_bare else ():
        name = offered.module
    sys.path.append(str(Path.cwd()))
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    """Import a file as part of its package, if it has one, with its neighbours importable."""
    path = path.resolve()
    root = path.parent
    while (root / "__init__.py").exists():
        root = root.parent
    sys.path.insert(0, str(root))
    if root != path.parent:
        parts = path.relative_to(root).with_suffix("").parts
        return importlib.import_module(".".join(parts).removesuffix(".__init__"))
    # A file may well be called `calendar.py` or `email.py`, and must not replace that module.
    taken = path.stem in sys.modules or path.stem in sys.stdlib_module_names
    if taken:
        sys.path.append(sys.path.pop(0))
    name = f"_skillway_{path.stem}" if taken else path.stem
    return import_as(name.replace(".", "_"), path)


def import_as(name: str, path: Path, **options: Any) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path, **options)
    if spec is None or spec.loader is None:
        raise ImportError("a service is a Python file, whose name ends in .py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def is_authors(filename: str) -> bool:
    """Whether a file is the author's own, rather than Python's, a library's or Skillway's."""
    path = Path(filename).resolve()
    return not filename.startswith("<") and not any(map(path.is_relative_to, _INSTALLED))


def describe_exception(error: BaseException) -> str:
    """A traceback of the author's own frames: the file, the line and the real exception."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = traceback.format_list([frame for frame in frames if is_authors(frame.filename)])
    text = secrets.redact("".join([*lines, *traceback.format_exception_only(error)]).rstrip())
    # A `SetupError` has already put its cause into words.
    if error.__cause__ and not isinstance(error, SetupError):
        return f"{text}\nIt was caused by:\n{describe_exception(error.__cause__)}"
    return text


def files_of(error: BaseException | None) -> set[str]:
    """The files that an import had reached when it failed."""
    frames = traceback.extract_tb(error.__traceback__ if error else None)
    files = {frame.filename for frame in frames}
    named = error.filename if isinstance(error, SyntaxError | OSError) else None
    return files | {named} if isinstance(named, str) else files
