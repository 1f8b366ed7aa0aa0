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
    values, top = read_definitions(Path(source))
    services = {each.contract.name: each for each in _services(values, top, wanted)}
    if wanted is not None and wanted not in services:
        known = services or values.get("agents") or ()
        raise SetupError(f"{source} has no service '{wanted}'. {suggest(wanted, known)}")
    return services


def read_definitions(file: Path) -> tuple[dict[str, Any], Place]:
    values, lines = read_yaml(file, as_text=_AS_TEXT, usual_keys="`agents:` or `steps:`")
    return values, Place(file, lines)


def _services(
    values: dict[str, Any], top: Place, wanted: str | None
) -> Iterator[Service[..., Any]]:
    if values.keys() & service_files.WORKFLOW_KEYS:
        yield make_workflow(read_flow(values, top))
    elif values.keys() & service_files.LONE_AGENT_KEYS:
        yield make_agent(values, top, top.file.stem)
    elif not isinstance(agents := values.get("agents"), dict):
        raise (top / "agents").fault("expected each agent's name, with its keys indented below it")
    else:
        for name, section in agents.items():
            if isinstance(section, dict) and section.get("name", name) != name:
                raise (top / "agents" / name / "name").fault("its key is its name. Remove this")
            if wanted in (None, name):
                yield make_agent(section, top / "agents" / name, name)
