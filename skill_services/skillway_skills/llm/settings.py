"""What `llm_chat` can be told. Whatever is left out is the provider's default."""

from typing import Any, Self

import httpx
from pydantic import BaseModel, field_validator, model_validator

from skillway.config.section import Positive
from skillway.durations import Duration
from skillway.wire import addresses
from skillway_skills.llm.providers import PROVIDERS, Effort, Provider, ProviderName

_OUR_FIELDS = {"model", "messages", "tools", "stream", "n"}


class Settings(BaseModel):
    provider: ProviderName
    base_url: str = ""
    model: str = ""
    # With "key" in its name, the mesh would take this setting for a secret and hide its value.
    bearer_variable: str = ""
    allow_plain_http: bool = False
    reasoning: Effort | None = None
    max_tokens: Positive | None = None
    context_window: Positive | None = None
    stream: bool = True
    stall_timeout: Duration = 300.0
    extra_body: dict[str, Any] = {}

    @property
    def dialect(self) -> Provider:
        return PROVIDERS[self.provider]

    @property
    def url(self) -> httpx.URL:
        base = httpx.URL(self.base_url)
        return base.copy_with(path=base.path.rstrip("/") + "/chat/completions")

    @field_validator("base_url")
    @classmethod
    def _is_a_url(cls, text: str) -> str:
        try:
            url = httpx.URL(text)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise ValueError("write it like http://127.0.0.1:8080/v1")
        if url.userinfo:
            raise ValueError("it cannot hold a password: give a key by `bearer_variable`")
        return text

    @field_validator("bearer_variable")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not (name.isidentifier() and name.isupper()):
            raise ValueError("give a variable's name in capitals, such as MY_API_KEY, not the key")
        return name

    @field_validator("extra_body")
    @classmethod
    def _only_adds(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if taken := min(_OUR_FIELDS & fields.keys(), default=None):
            raise ValueError(f"it cannot set '{taken}'")
        return fields

    @model_validator(mode="after")
    def _fill_in_defaults(self) -> Self:
        dialect = self.dialect
        self.base_url = self.base_url or dialect.base_url
        self.model = self.model or dialect.model
        self.context_window = self.context_window or dialect.context_window
        if not self.model:
            raise ValueError(f"{self.provider} needs the setting `model`")
        url, home = self.url, httpx.URL(dialect.base_url)
        if (url.scheme, url.netloc) == (home.scheme, home.netloc):
            self.bearer_variable = self.bearer_variable or dialect.key_variable
        is_exposed = url.scheme == "http" and not addresses.is_loopback(url.host)
        if self.bearer_variable and is_exposed and not self.allow_plain_http:
            raise ValueError(
                f"the key would cross the network to {url.host} unencrypted. "
                "Use https, or set `allow_plain_http`"
            )
        return self
