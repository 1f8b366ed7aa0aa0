"""Loads the services that a YAML file defines."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skillway import Service, SetupError
from skillway.config import service_files
from skillway.config.heading import TEXT_KEYS
from skillway.config.place import Place
from skillway.config.yaml_file import read_yaml
from skillway.hints import suggest
from skillway.host.loader import split_target
from skillway_agents.workflows.service import make_workflow, read_flow
from skillway_agents.yaml_agent import make_agent

_TEXT_KEYS = (*TEXT_KEYS, "system_prompt", "prompt")
_AS_TEXT = [(*above, key) for above in ((), ("agents", "*")) for key in _TEXT_KEYS]


def load_definitions(target: str) -> dict[str, Service[..., Any]]:
    """The services of `FILE`, or the one that `FILE:NAME` picks, by name. Raises `SetupError`."""
    source, wanted = split_target(target)
    found = {each[0]: each for each in sections(*read_definitions(Path(source)))}
    if wanted is not None and wanted not in found:
        raise SetupError(f"{source} has no service '{wanted}'. {suggest(wanted, found)}")
    return {name: _make(*each) for name, each in found.items() if wanted in (None, name)}


def read_definitions(file: Path) -> tuple[dict[str, Any], Place]:
    values, lines = read_yaml(file, as_text=_AS_TEXT, usual_keys="`agents:` or `steps:`")
    return values, Place(file, lines)


def sections(values: dict[str, Any], top: Place) -> Iterator[tuple[str, Any, Place]]:
    """The name, keys and place of each service in a file."""
    if not values:
        raise top.fault("it is empty. Give `agents:`, or a workflow's `steps:`")
    if values.keys() & {*service_files.WORKFLOW_KEYS, *service_files.LONE_AGENT_KEYS}:
        yield str(values.get("name") or top.file.stem), values, top
    elif not isinstance(agents := values.get("agents"), dict):
        raise (top / "agents").fault("expected each agent's name, with its keys indented below it")
    else:
        for name, section in agents.items():
            if isinstance(section, dict) and section.get("name", name) != name:
                raise (top / "agents" / name / "name").fault("its key is its name. Remove this")
            yield name, section, top / "agents" / name


def _make(name: str, values: Any, place: Place) -> Service[..., Any]:
    if service_files.is_workflow(values):
        return make_workflow(read_flow(values, place), name)
    return make_agent(values, place, name)
