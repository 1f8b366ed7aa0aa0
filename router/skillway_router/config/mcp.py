"""The `mcp_servers` section."""

from collections.abc import Iterable
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, HttpUrl, TypeAdapter, model_validator

from skillway.config.section import OneOrMore, Section, Variable
from skillway.contract import full_version
from skillway.durations import Duration
from skillway.wire import addresses


def _check_url(text: str) -> str:
    try:
        url = TypeAdapter(HttpUrl).validate_python(text)
    except ValueError:
        raise ValueError("it must be a URL that starts with https:// or http://") from None
    if url.username or url.password:
        raise ValueError("leave the user and password out of the URL, and use `token_env`")
    return str(url)


def _as_words(command: object) -> object:
    if not isinstance(command, list) or not command:
        raise ValueError("no shell runs it, so list its words, as in [python, server.py]")
    return [str(word) if type(word) is int else word for word in command]


class McpServer(Section):
    command: Annotated[list[str], BeforeValidator(_as_words)] | None = None
    env: OneOrMore[Variable] = []
    url: Annotated[str, AfterValidator(_check_url)] | None = None
    token_env: Variable | None = None
    version: Annotated[str, BeforeValidator(lambda value: full_version(str(value)))] = "1.0.0"
    tools: OneOrMore[str] | None = None
    refresh_interval: Duration = 10.0

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either `command`, to run a server, or `url`, to reach one")
        if self.url and self.env:
            raise ValueError("`env` goes with `command`. For a `url`, use `token_env`")
        if self.command and self.token_env:
            raise ValueError("`token_env` goes with `url`. For a `command`, use `env`")
        if self.url and self.token_env and not (self.url.startswith("https:") or self.is_local):
            raise ValueError("with a token, the URL must start with https://, or be loopback")
        return self

    @property
    def is_local(self) -> bool:
        return not self.url or addresses.is_loopback(urlsplit(self.url).hostname or "")

    @property
    def variables(self) -> list[str]:
        return [self.token_env] if self.token_env else self.env

    @property
    def connection(self) -> object:
        """The settings whose change takes a new session."""
        return self.command, self.url, self.variables


def server_of(name: str, servers: Iterable[str]) -> str | None:
    """The server that a name is, or is a skill of. `a_b_c` is of `a_b` rather than of `a`."""
    return max(
        (each for each in servers if f"{name}_".startswith(f"{each}_")), key=len, default=None
    )
