"""One request, with its redirects, under one deadline."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import httpx
from pydantic import BaseModel, ByteSize, IPvAnyNetwork

from skillway import Context, SkillError
from skillway.config.section import OneOrMore
from skillway.durations import Duration
from skillway.hints import quoted
from skillway_skills.bounds.allowance import OutputSize, seconds_for, timed_out
from skillway_skills.web.body import Body, read_body
from skillway_skills.web.guard import GuardedTransport

MAX_REDIRECTS = 10
_HEADERS = {"user-agent": "Skillway", "accept-encoding": "gzip"}
_READS = ("GET", "HEAD", "OPTIONS")
_FOR_ANY_SITE = {"accept", "accept-language", "content-length", "content-type", "host"}


class WebSettings(BaseModel):
    """The settings of a skill that reaches the web.

    Attributes:
        allow: Addresses and networks that may be reached although they are not public.
        timeout: For the whole call, redirects and body included.
        max_size: The most text that is returned.
    """

    allow: OneOrMore[IPvAnyNetwork] = []
    timeout: Duration = 10
    max_size: OutputSize = ByteSize(50_000)


@dataclass(frozen=True)
class Answer:
    url: str
    status: int
    headers: httpx.Headers
    body: Body


def prepare() -> ssl.SSLContext:
    """The start-up step. Loading the CA certificates takes longer than most requests."""
    logging.getLogger("httpx").setLevel(logging.WARNING)  # It logs URLs, which may carry keys.
    return httpx.create_ssl_context()


async def exchange(ctx: Context, method: str, url: str, limit: int, **parts: Any) -> Answer:
    """Send a request with httpx's `parts`, and read up to `limit` bytes of the final answer."""
    seconds = seconds_for(ctx, ctx.settings.timeout)
    transport = GuardedTransport(ctx.settings.allow, ctx.state)
    # A client for each call, so that no cookie passes between callers. It ignores the proxy
    # variables, since a proxy would resolve names out of the guard's sight.
    async with httpx.AsyncClient(transport=transport, headers=_HEADERS, trust_env=False) as client:
        with _explained(method, url, seconds):
            async with asyncio.timeout(seconds):
                return await _follow(client, client.build_request(method, url, **parts), limit)


async def _follow(client: httpx.AsyncClient, request: httpx.Request, limit: int) -> Answer:
    # Left to httpx, the body of each redirect would be read whole.
    for _ in range(MAX_REDIRECTS + 1):
        async with contextlib.aclosing(await client.send(request, stream=True)) as response:
            onward = response.next_request
            leaves = onward is not None and _origin(onward.url) != _origin(request.url)
            # A write is not repeated on another site's say-so: the caller gets the redirect.
            if onward is None or (leaves and onward.method not in _READS):
                url = str(request.url.copy_with(userinfo=b""))
                body = await read_body(response, limit)
                return Answer(url, response.status_code, response.headers, body)
        if leaves:  # Any header may be a credential, and httpx drops only `Authorization`.
            kept = {name: value for name, value in onward.headers.items() if name in _FOR_ANY_SITE}
            onward.headers = httpx.Headers(_HEADERS | kept)
        request = onward
    raise httpx.TooManyRedirects(f"it redirects more than {MAX_REDIRECTS} times")


def _origin(url: httpx.URL) -> tuple[str, bytes]:
    return url.scheme, url.netloc


@contextlib.contextmanager
def _explained(method: str, url: str, seconds: float) -> Iterator[None]:
    """A site's failure is never UNAVAILABLE, which would count against this instance."""
    subject = f"The request to {quoted(url.partition('?')[0])}"
    advice = "Check the URL, or try later."
    if method not in _READS:
        advice = "The site may have acted on it, so check before sending it again."
    try:
        yield
    except TimeoutError:
        raise timed_out(subject, seconds, advice) from None
    except (httpx.HTTPError, OSError) as error:
        cause = str(error)[:300].rstrip(".") or "the connection was lost"
        raise SkillError("REQUEST_FAILED", f"{subject} failed: {cause}. {advice}") from None
    except (httpx.InvalidURL, ValueError) as error:
        raise SkillError(
            "INVALID_ARGUMENT", f"{subject} cannot be sent, or leads to a bad URL: {error}."
        ) from None
