"""Makes a service of a workflow."""

from functools import partial
from typing import Any

from skillway import Contract, Effects
from skillway.config.place import Place
from skillway.contract import DEFAULT_MAX_CONCURRENCY
from skillway.declared import DeclaredService
from skillway_agents.workflows import diagram, schemas
from skillway_agents.workflows.engine import run_flow
from skillway_agents.workflows.flow import Flow
from skillway_agents.workflows.model import Workflow


def read_flow(values: Any, place: Place) -> Flow:
    """Raises `SetupError`."""
    return Flow(place.checked(Workflow, values), place)


def make_workflow(flow: Flow, name: str) -> DeclaredService:
    """Raises `SetupError`."""
    workflow = flow.workflow
    try:
        contract = Contract(
            name=name,
            version=workflow.version,
            description=workflow.description.strip(),
            tags=tuple(workflow.tags),
            is_agent=True,
            input_schema=schemas.input_schema(flow),
            output_schema=schemas.output_schema(flow),
            uses=tuple(flow.services),
            effects=Effects.READ_ONLY,
            timeout=workflow.timeout or workflow.global_timeout,
            max_concurrency=workflow.max_concurrency or DEFAULT_MAX_CONCURRENCY,
            policy=workflow.for_contract(),
            diagram=diagram.draw(flow),
        )
    except ValueError as error:
        raise flow.place.fault(f"it needs a `name`: {error}") from None
    return DeclaredService.of(contract, partial(run_flow, flow))
