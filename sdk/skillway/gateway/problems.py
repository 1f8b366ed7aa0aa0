"""Errors as HTTP says them: problem details (RFC 9457), with the mesh's own `reason`."""

import math
from http import HTTPStatus

from grpc import StatusCode
from pydantic_core import to_json
from starlette.responses import Response

from skillway.errors import (
    BudgetExceeded,
    Disabled,
    InvalidInput,
    LimitExceeded,
    MeshError,
    Overloaded,
)
from skillway.wire.failures import shorten

MEDIA_TYPE = "application/problem+json"

_BY_CODE = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.FAILED_PRECONDITION: 400,
    StatusCode.OUT_OF_RANGE: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.ALREADY_EXISTS: 409,
    StatusCode.ABORTED: 409,
    StatusCode.CANCELLED: 409,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.UNIMPLEMENTED: 501,
    StatusCode.UNAVAILABLE: 503,
    StatusCode.DEADLINE_EXCEEDED: 504,
}
# 429 would invite a retry that cannot help, or blame a caller for others' load.
_BY_REASON = {LimitExceeded.reason: 400, BudgetExceeded.reason: 400, Overloaded.reason: 503}


class BadRequest(InvalidInput):
    """A fault in the HTTP itself, for which HTTP has a more exact status."""

    def __init__(self, status: int, message: str, **headers: str) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


class BodyTooLarge(LimitExceeded):
    status = 413


def status_of(error: MeshError) -> int:
    if isinstance(error, BadRequest | BodyTooLarge):
        return error.status
    return _BY_REASON.get(error.reason) or _BY_CODE.get(error.code, 500)


def body_of(error: MeshError) -> bytes:
    status = status_of(error)
    return to_json(
        {
            "title": HTTPStatus(status).phrase,
            "status": status,
            "detail": shorten(error.message),
            "reason": error.reason,
            "service": error.service[:63],
            "run_id": error.run_id,
            "started": error.started,
        }
    )


def response_for(error: MeshError) -> Response:
    status = status_of(error)
    headers = dict(error.headers) if isinstance(error, BadRequest) else {}
    is_passing = status in (429, 503) and not error.started and error.reason != Disabled.reason
    if error.retry_after or is_passing:
        headers["retry-after"] = str(math.ceil(error.retry_after or 1))
    if status == 401:
        headers["www-authenticate"] = "Bearer"
    return Response(body_of(error), status, headers, MEDIA_TYPE)
