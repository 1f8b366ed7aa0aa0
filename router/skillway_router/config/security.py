"""The `auth` and `tls` sections."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, HttpUrl, TypeAdapter, model_validator

from skillway.config.section import Section
from skillway.wire import addresses

Text = Annotated[str, Field(min_length=1)]


def _check_jwks_url(text: str) -> str:
    url = TypeAdapter(HttpUrl).validate_python(text) if "://" in text else None
    if not url or (url.scheme != "https" and not addresses.is_loopback(url.host or "")):
        raise ValueError("it must start with https://, or anyone on the way could add a key")
    return text


class Auth(Section):
    keys: Path | None = None
    jwks_url: Annotated[str, AfterValidator(_check_jwks_url)] | None = None
    issuer: Text | None = None
    audience: Text = "skillway"
    user_claim: Text = "sub"
    scope_claim: Text = "scope"

    @property
    def enabled(self) -> bool:
        return bool(self.keys or self.jwks_url)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        # Half a section must not pass for none, which would let everyone in.
        if (self.jwks_url is None) != (self.issuer is None):
            raise ValueError("give `jwks_url` and `issuer` together")
        if not self.jwks_url and self.model_fields_set - {"keys"}:
            raise ValueError("all but `keys` describe an issuer, so give `jwks_url` and `issuer`")
        return self


class Tls(Section):
    front: Path | None = None
    router: Path | None = None
    service: Path | None = None
