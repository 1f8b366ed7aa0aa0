"""Serves the console's files, which hold no data and so need no token."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_POLICY = (
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect", "manifest")),
    *(f"{rule} 'none'" for rule in ("default-src", "base-uri", "form-action", "frame-ancestors")),
    # With no policy to vouch for a string, the browser refuses to parse any as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",  # Or an upgrade could leave a browser with modules of two ages.
}


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


def routes() -> list[BaseRoute]:
    files = _Files(directory=Path(__file__).with_name("static"))

    async def index(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)

    return [Route("/", index), Mount("/console", files)]
