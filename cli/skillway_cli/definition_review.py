"""Finds what would go wrong in the agents and workflows that YAML defines, and on which line."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from skillway.config import service_files
from skillway.config.place import Place
from skillway.contract import CONVERSATION, Contract
from skillway.errors import SetupError
from skillway.host.loader import split_target
from skillway_agents.definitions import read_definitions, sections
from skillway_agents.workflows.checks import Problem, check_flow
from skillway_agents.workflows.flow import Flow
from skillway_agents.workflows.service import read_flow
from skillway_agents.yaml_agent import AgentSection
from skillway_cli.supervisor.planner import Plan
from skillway_router.fleet import compatibility


class DefinitionReview:
    def __init__(self, plan: Plan) -> None:
        self.mentions: dict[str, list[tuple[str, Place]]] = {}  # By label: the services it names.
        self._models: list[tuple[str, Place]] = []
        self._memories: list[tuple[str, Place]] = []
        self._flows: list[Flow] = []
        files: dict[str, dict[str | None, str]] = {}
        for launch in plan.launches:
            source, name = split_target(launch.wish.target)
            if service_files.is_yaml(source):
                files.setdefault(source, {})[name] = launch.contract.label
        for source, labels in files.items():
            # If it has been spoilt since it was loaded, the plan has the error.
            with contextlib.suppress(SetupError):
                self._read(Path(source), labels)

    def _read(self, file: Path, labels: Mapping[str | None, str]) -> None:
        file = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
        for name, values, place in sections(*read_definitions(file)):
            if not (label := labels.get(name)):
                continue
            if service_files.is_workflow(values):
                self._flows.append(flow := read_flow(values, place))
                self.mentions[label] = [it for n in flow.nodes.values() for it in n.mentions()]
            else:
                agent = place.checked(AgentSection, values)
                tools = place / ("skills" if "skills" in values else "uses")
                self._models.append(model := (agent.model, place / "model"))
                self._memories += (
                    memory := [(agent.memory, place / "memory")] if agent.memory else []
                )
                self.mentions[label] = [
                    model,
                    *((tool, tools / position) for position, tool in enumerate(agent.uses)),
                    *memory,
                ]

    def problems(self, contracts: Mapping[str, Contract]) -> Iterator[Problem]:
        """`contracts` have the worst of their own effects and those of what they use."""
        for name, place in self._models:
            if name in contracts and not _may_take(contracts[name], "messages"):
                text = f"'{name}' takes no `messages`, so it is not a model. A tool goes in `uses`"
                yield Problem(place, text)
        for name, place in self._memories:
            if name in contracts and not _may_take(contracts[name], CONVERSATION):
                yield Problem(place, f"'{name}' takes no `conversation`, so it is not a memory")
        for flow in self._flows:
            yield from check_flow(flow, contracts)
            yield from _unfit_fallbacks(flow, contracts)


def _may_take(contract: Contract, field: str) -> bool:
    schema = contract.input_schema
    takes_anything = not schema.get("properties") and schema.get("additionalProperties", True)
    return bool(takes_anything) or field in schema.get("properties", ())


def _unfit_fallbacks(flow: Flow, contracts: Mapping[str, Contract]) -> Iterator[Problem]:
    for node in flow.nodes.values():
        for name, place in list(node.mentions())[1:]:
            if (old := contracts.get(node.step.agent or "")) and (new := contracts.get(name)):
                text = f"against '{old.name}', its fallback '{name}' differs: "
                for each in compatibility.effects_breaks(old.effects, new.effects):
                    yield Problem(place, f"{text}{each}")
                # The router checks each answer, and this step's may well fit.
                for each in compatibility.output_breaks(old, new):
                    yield Problem(place, f"{text}{each}", is_certain=False)
