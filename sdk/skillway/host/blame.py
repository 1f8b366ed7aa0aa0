"""Turns whatever a service raised into an error for its caller, and says whose failure it is."""

import copy
import logging

from skillway import secrets
from skillway.errors import (
    Blame,
    InvalidInput,
    MeshError,
    ServiceFailed,
    SkillError,
    UndeclaredDependency,
)

log = logging.getLogger(__name__)


def account_for(raised: BaseException, service: str) -> MeshError:
    while isinstance(raised, BaseExceptionGroup):  # A task group's first failure stopped the rest.
        raised = raised.exceptions[0]
    if isinstance(raised, MeshError):
        error = copy.copy(raised)
    else:
        log.error("unhandled exception", exc_info=raised)
        error = ServiceFailed(f"'{service}' raised {type(raised).__name__}: {raised}")
    error.message = secrets.redact(error.message)
    error.started = True  # Whatever is true of the call that failed, this service has run.
    if isinstance(raised, InvalidInput) and raised.run_id and not raised.started:
        # The agent was that call's caller. Another version of it may get the input right.
        error.message = f"'{service}' made a bad call. {error.message}"
        error.service, error.blame = service, Blame.BACKEND
    elif child := _failed_child(raised, service):
        error.service, error.blame = child, Blame.DEPENDENCY
    else:
        error.service = service
        if isinstance(error, UndeclaredDependency):
            error.blame = Blame.BACKEND
    return error


def _failed_child(raised: BaseException, service: str) -> str | None:
    # An exception that merely arose while handling a child's is the agent's own bug.
    origin = raised.__context__ if isinstance(raised, SkillError) else None
    for error in (raised, raised.__cause__, origin):
        if isinstance(error, MeshError) and error.service not in ("", service):
            return error.service
    return None
