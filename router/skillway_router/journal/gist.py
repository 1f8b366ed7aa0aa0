"""The little of a run that lists show and search. It is made on the event loop, so cheaply."""

import contextlib
from collections.abc import Collection

from pydantic_core import from_json, to_json

from skillway import secrets
from skillway.wire.failures import shorten
from skillway_router.journal.masking import Mask

GIST_CHARS = 500
_MOST_MASKED_CHARS = 32_000


class Gist:
    def __init__(self) -> None:
        self._mask = Mask()
        self._learnt = 0

    def watch(self, payloads: Collection[str], secret_fields: Collection[str]) -> bool:
        """Learn a call's secrets, and return whether it may have any."""
        if not (secret_fields or secrets.may_name_secret("".join(payloads))):
            return False
        self._learnt += sum(map(len, payloads))
        self._mask.hides_all |= self._learnt > _MOST_MASKED_CHARS
        if not self._mask.hides_all:
            self._mask.learn(*payloads, names=secret_fields)
        return not self._mask.is_blank

    def of_payload(self, payload: bytes) -> str:
        if len(payload) > _MOST_MASKED_CHARS:
            start = payload[: 8 * GIST_CHARS].decode(errors="ignore")
            return secrets.redact(start)[:GIST_CHARS] if self._mask.is_blank else ""
        if b"\\u" in payload:  # So that a keyword in any script can be found.
            with contextlib.suppress(ValueError):
                payload = to_json(from_json(payload))
        self._mask.learn(text := payload.decode(errors="replace"))
        return self._mask.json(text)[:GIST_CHARS]

    def of_error(self, message: str) -> str:
        return shorten(self._mask.text(message)).replace("\0", " ")  # PostgreSQL holds no NUL.
