"""Calls an HTTP API on the public internet."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel

from skillway import Context, Effects, skill
from skillway.hints import quoted
from skillway_skills.web.exchange import WebSettings, exchange, prepare

# These decide where a request goes, where it ends and how its answer is read.
_RESERVED = {
    "accept-encoding",
    "connection",
    "content-length",
    "host",
    "transfer-encoding",
    "upgrade",
}


def _check_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if name.lower() in _RESERVED:
            raise ValueError(f"{quoted(name)} is set for you: leave it out")
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise ValueError(f"{quoted(name)} is not a header's name")
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"the value of {quoted(name)} must be one line of ASCII")
    return {name: value.strip() for name, value in headers.items()}


class Response(BaseModel):
    """What the server answered.

    Attributes:
        status: The HTTP status. An error status is returned like any other.
        url: Where the answer came from, after redirects.
        headers: By their names in lower case.
        body: Null if it is not text.
        truncated: Whether the body was cut short.
    """

    status: int
    url: str
    headers: dict[str, str]
    body: str | None
    truncated: bool


@skill(version="1.0.0", effects=Effects.SIDE_EFFECTS, tags=["web"], settings=WebSettings)
async def http_request(
    ctx: Context,
    url: str,
    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"] = "GET",
    headers: Annotated[dict[str, str], AfterValidator(_check_headers)] | None = None,
    body: str | dict[str, Any] | list[Any] | None = None,
) -> Response:
    """Send an HTTP request, and return the status, headers and body of the response.

    Args:
        url: The full http:// or https:// address, with any query.
        method: The HTTP method.
        headers: Extra request headers, by name.
        body: Text is sent as it is, and an object or array as JSON.
    """
    payload = {"content" if isinstance(body, str) else "json": body}
    answer = await exchange(ctx, method, url, ctx.settings.max_size, headers=headers, **payload)
    return Response(
        status=answer.status,
        url=answer.url,
        headers=dict(answer.headers),
        body=answer.body.text(),
        truncated=answer.body.truncated,
    )


http_request.on_start(prepare)
