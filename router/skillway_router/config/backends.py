"""What a route says of a backend that has no contract of its own."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator

from skillway.config.section import Address, OneOrMore
from skillway.contract import Effects, full_version

# "CLAIMED" accepts what the backend says of itself.
StatedEffects = Annotated[
    Literal["READ_ONLY", "IDEMPOTENT", "SIDE_EFFECTS", "CLAIMED"],
    BeforeValidator(lambda value: str(value).upper()),
]
# By gRPC method or MCP tool, where "*" is every other. One word is short for {"*": word}.
EffectsByPart = Annotated[
    dict[str, StatedEffects],
    BeforeValidator(lambda value: {"*": value} if isinstance(value, str) else value),
]


def effects_of(
    stated: Mapping[str, str], part: str, claimed: Effects, *, otherwise: str
) -> Effects:
    named = (word for key, word in stated.items() if key.lower() == part.lower())
    word = stated.get(part) or next(named, None) or stated.get("*", otherwise)
    return claimed if word == "CLAIMED" else Effects[word]


def _check_backends(backends: dict[str, list[str]]) -> dict[str, list[str]]:
    spelt_out = {full_version(version): listed for version, listed in backends.items()}
    addresses = [address for listed in backends.values() for address in listed]
    if len(spelt_out) < len(backends) or len(set(addresses)) < len(addresses):
        raise ValueError("a version or an address is listed twice")
    return spelt_out


Backends = Annotated[
    dict[str, OneOrMore[Address]],
    BeforeValidator(lambda value: {"1.0.0": value} if isinstance(value, str | list) else value),
    AfterValidator(_check_backends),
]
