"""The HTTP door's routes."""

from collections.abc import Sequence
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from skillway.errors import MeshError
from skillway.gateway import invocation, openapi, problems
from skillway.gateway.backend import Backend

_INVOKE, _AWAIT = "/v1/invoke/", "/v1/await/"
_REFERENCE = Path(__file__).with_name("reference")


class HttpApp:
    def __init__(self, backend: Backend, more_routes: Sequence[BaseRoute] = ()) -> None:
        self._backend = backend
        self._others = Starlette(
            routes=[
                Route("/openapi.json", self._openapi),
                Route("/docs", _reference_page),
                Route("/docs/", lambda _: RedirectResponse("../docs")),
                Mount("/docs", StaticFiles(directory=_REFERENCE / "assets")),
                *more_routes,
            ],
            exception_handlers={MeshError: _problem, HTTPException: _problem},
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        if scope["type"] == "http" and path.startswith((_INVOKE, _AWAIT)):
            name, awaits = path.split("/", 3)[3], path.startswith(_AWAIT)
            await invocation.serve(name, self._backend, scope, receive, send, awaits=awaits)
        else:
            await self._others(scope, receive, send)

    async def _openapi(self, request: Request) -> Response:
        contracts = await self._backend.contracts(request.headers.get("authorization", ""))
        base_path = request.scope.get("root_path", "")
        return JSONResponse(
            openapi.document(contracts, base_path), headers={"cache-control": "no-store"}
        )


async def _reference_page(_: Request) -> Response:
    policy = "default-src 'self'; frame-ancestors 'none'; form-action 'none'; base-uri 'none'"
    return FileResponse(_REFERENCE / "page.html", headers={"content-security-policy": policy})


async def _problem(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = f"{error.detail}. Call a service with POST {_INVOKE}NAME; /docs lists them."
        error = problems.BadRequest(error.status_code, message, **error.headers or {})
    assert isinstance(error, MeshError)
    return problems.response_for(error)
