"""Tells a YAML file of agents, or a workflow, from a project file and from other tools' files."""

import re
from pathlib import Path

from skillway.errors import SetupError
from skillway.folders import layout

PROJECT_FILES = ("skillway.yaml", "skillway.yml")
WORKFLOW_KEYS = {"steps", "entrypoint"}
LONE_AGENT_KEYS = {"model", "system_prompt"}

_TELLTALES = [("agents", "model"), ("steps", "agent"), ("system_prompt", "model")]


def is_yaml(source: str) -> bool:
    """And not a skill's manifest, which stands for its folder."""
    return source.endswith((".yaml", ".yml")) and not layout.is_manifest(Path(source).name)


def is_workflow(values: object) -> bool:
    return isinstance(values, dict) and bool(values.keys() & WORKFLOW_KEYS)


def is_service_file(path: Path) -> bool:
    """For a YAML file that someone named. One that does not parse says why when it is loaded."""
    from skillway.config.yaml_file import read_yaml  # A Python service starts faster without.

    if path.name in PROJECT_FILES or not path.is_file():
        return False
    try:
        keys = read_yaml(path)[0].keys()
    except SetupError:
        return looks_like_services(path)
    return keys == {"agents"} or bool(keys & {*WORKFLOW_KEYS, *LONE_AGENT_KEYS})


def looks_like_services(path: Path) -> bool:
    """For a file that was only found in a folder, and may be anybody's."""
    try:
        with path.open("rb") as file:
            text = file.read(2**20).replace(b"\0", b"").decode("ascii", "ignore")
    except OSError:
        return False
    text = "\n".join(text.splitlines())  # Whatever ends its lines.
    return any(
        re.search(rf"^\W?{top}\W? *:", text, re.MULTILINE) and re.search(rf"\b{inner}\W? *:", text)
        for top, inner in _TELLTALES
    )
