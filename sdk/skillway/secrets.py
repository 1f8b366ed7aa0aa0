"""Keeps a process's secrets out of its logs and errors."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_SECRET_WORD = r"(api)?keys?|token|secrets?|passwords?|passwd|credentials?|auth"
_SECRET_NAME = re.compile(rf"(^|[_.-])({_SECRET_WORD})($|[_.-])", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,256}:)[^\s/@]{1,256}@")
_SHORTEST_SECRET = 6  # Hiding "1" or "true" wherever it appears would garble everything.
MASK = "[hidden]"

_known: list[str] = []


def is_secret_name(name: str) -> bool:
    # The `auth` settings are public, and hiding an audience such as "skillway" would garble logs.
    return bool(_SECRET_NAME.search(name)) and "SKILLWAY_AUTH__" not in name


def remember(values: Mapping[str, Any]) -> None:
    """From now on, hide every `SecretStr` in `values`, and all text under a secret's name."""
    found = {secret for secret in _secrets_in("", values) if len(secret) >= _SHORTEST_SECRET}
    _known[:] = sorted(found.union(_known), key=len, reverse=True)


def _secrets_in(name: str, value: Any) -> Iterator[str]:
    if hasattr(value, "get_secret_value"):
        yield str(value.get_secret_value())
    elif isinstance(value, str) and is_secret_name(name):
        yield value
    elif isinstance(value, Mapping):
        for key, member in value.items():
            yield from _secrets_in(f"{name}.{key}", member)
    elif isinstance(value, list | tuple):
        for member in value:
            yield from _secrets_in(name, member)


def redact(text: str) -> str:
    for secret in _known:
        text = text.replace(secret, MASK)
    return _URL_PASSWORD.sub(rf"\1{MASK}@", text)
