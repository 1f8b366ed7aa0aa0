"""Tells a skill's folder by the names in it, and says what is amiss with one that nearly is."""

import re
from collections.abc import Sequence
from pathlib import Path

from skillway.errors import SetupError

MANIFEST = "skill.yaml"
MAIN = "main.py"

_NEARLY_MANIFEST = re.compile(r"skill\.ya?ml(\.txt)?", re.IGNORECASE)
# What a download or a second unzipping adds to a folder's name.
_ARCHIVE_SUFFIX = re.compile(r"(-main|-master)?( \(?\d+\)?)?$")


def is_manifest(name: str) -> bool:
    """Misspelt ones too, so that their folders are reported rather than passed over."""
    return bool(_NEARLY_MANIFEST.fullmatch(name))


def is_hidden(name: str) -> bool:
    return name.startswith((".", "_"))


def has_manifest(folder: Path) -> bool:
    return any(map(is_manifest, _names_in(folder)))


def folder_of(file: Path) -> Path | None:
    """The skill's folder, if `file` is its `skill.yaml` or `main.py`."""
    stands_for_folder = is_manifest(file.name) or file.name == MAIN
    return file.parent if stands_for_folder and has_manifest(file.parent) else None


def is_folder_not_module(path: Path) -> bool:
    """For a bare name such as `doc_reader`, which could be either."""
    is_module = (path / "__init__.py").exists() or Path(f"{path}.py").exists()
    return path.is_dir() and (has_manifest(path) or not is_module)


def is_meant_as_skill(folder: Path, folders: Sequence[str], files: Sequence[str]) -> bool:
    """Whether it has a manifest, or only wraps a skill of its own name, as unzipping leaves it."""
    if any(map(is_manifest, files)):
        return True
    visible = [name for name in (*folders, *files) if not is_hidden(name)]
    return (
        len(visible) == 1
        and _ARCHIVE_SUFFIX.sub("", visible[0]) == _ARCHIVE_SUFFIX.sub("", folder.name)
        and has_manifest(folder / visible[0])
    )


def find_manifest(folder: Path) -> Path:
    if not folder.is_dir():
        raise SetupError(f"There is no folder {folder}.")
    names = _names_in(folder)  # Listed, since a laptop's disk ignores case and a server's does not.
    if MANIFEST in names:
        return folder / MANIFEST
    if misnamed := next(filter(is_manifest, names), None):
        raise SetupError(f"{folder / misnamed} must be called {MANIFEST}. Rename it.")
    inner = [folder / name for name in names if not is_hidden(name) and has_manifest(folder / name)]
    if len(inner) == 1:
        raise SetupError(
            f"{folder} has no {MANIFEST}: the skill is nested one level too deep, in {inner[0]}. "
            "Move its files up, or name that folder."
        )
    if inner:
        raise SetupError(
            f"{folder} holds several skills ({', '.join(each.name for each in inner)}), and only "
            f"one can run here. Name one, as in {inner[0]}, or give the folder to `skillway dev`."
        )
    raise SetupError(
        f"{folder} has no {MANIFEST}. Add one, with the skill's `name`, `inputs` and `outputs`."
    )


def has_main(folder: Path) -> bool:
    return MAIN in _names_in(folder)


def stray_main(folder: Path) -> Path | None:
    """A file that was probably meant as the folder's `main.py`."""
    names = [name for name in _names_in(folder) if not is_hidden(name)]
    misnamed = (folder / name for name in names if name.lower() in (MAIN, f"{MAIN}.txt"))
    nested = (folder / name / MAIN for name in names if has_main(folder / name))
    return next(misnamed, None) or next(nested, None)


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(path.name for path in folder.iterdir())
    except OSError:
        return []
