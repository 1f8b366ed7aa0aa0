"""Says what went wrong with a provider and what to do. The reason decides what the router does."""

import contextlib
import math
import re
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from pydantic_core import from_json

from skillway import SkillError, secrets
from skillway.chat import CONTEXT_OVERFLOW
from skillway.hints import quoted
from skillway_skills.llm.settings import Settings

# The router tries elsewhere after these two, and after none of the others.
BUSY, UNAVAILABLE = "RESOURCE_EXHAUSTED", "UNAVAILABLE"
BAD_REQUEST, BAD_KEY, MISSING_KEY = "BAD_REQUEST", "BAD_KEY", "MISSING_KEY"
NO_BALANCE, UNKNOWN_MODEL, EMPTY_REPLY = "NO_BALANCE", "UNKNOWN_MODEL", "EMPTY_REPLY"

_TRY_AGAIN = "Try again, or give the route a `fallback`."
_LONGEST_WAIT = 3600.0
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|than the context length"
)
_NO_MODEL = re.compile(
    r"model_not_found|\bmodel\b.{0,200}(not found|not exist)|supported (api )?model names"
)


class Failures:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._who = f"{settings.provider} at {settings.url.netloc.decode()}"

    def of_key(self, key: str) -> SkillError | None:
        """Why no request can be made with this key, if so."""
        if (variable := self._settings.bearer_variable) and not key:
            return SkillError(
                MISSING_KEY,
                f"There is no key for {self._who}. Set the variable {variable}, "
                "and list it under the service's `env` in skillway.yaml.",
            )
        if not re.fullmatch(r"[!-~]*", key):
            message = f"{variable} holds a space or a character that no key has. Set it again."
            return SkillError(BAD_KEY, message)
        return None

    def unreachable(self, error: Exception) -> SkillError:
        fix = "Check that it is running, and the setting `base_url`."
        return self._error(UNAVAILABLE, f"cannot be reached ({_cause(error)})", fix)

    def broken(self, error: Exception) -> SkillError:
        return self.outage(f"broke off its reply ({_cause(error)})")

    def outage(self, what: str) -> SkillError:
        return self._error(UNAVAILABLE, what, _TRY_AGAIN)

    def stalled(self) -> SkillError:
        what = f"sent nothing of its reply for {self._settings.stall_timeout:g} s"
        return self._error(UNAVAILABLE, what, "Try again, or raise the setting `stall_timeout`.")

    def garbled(self, data: bytes | str) -> SkillError:
        what = f"sent something other than a chat completion: {_shown(data)}"
        return self._error(UNAVAILABLE, what, "Check the setting `base_url`.")

    def empty(self) -> SkillError:
        return self._error(EMPTY_REPLY, "gave an empty reply", "Try again, or reword the prompt.")

    def too_long(self, tokens: int) -> SkillError:
        return SkillError(
            CONTEXT_OVERFLOW,
            f"The request has about {tokens:,} tokens, and the setting `context_window` is "
            f"{self._settings.context_window:,}. Send less, or raise it and the server's own.",
        )

    def refusal(self, status: int, headers: Mapping[str, str], body: bytes | str) -> SkillError:
        """For an error's body. One that comes within a reply of status 200 may hold its own."""
        fields = _fields_of(body)
        if status == 200:
            status = code if isinstance(code := fields.get("code"), int) and code >= 400 else 500
        said = str(fields.get("message") or "")
        clues = f"{fields.get('type')} {fields.get('code')} {said[:2000]}".lower()
        reason, what, fix = self._diagnose(status, clues, headers.get("x-should-retry"))
        # A provider may echo a part of a key that it refuses, which nothing would recognise.
        words = f": {_shown(said)}" if said and status != 401 else ""
        error = self._error(reason, f"{what} (HTTP {status}{words})", fix)
        if reason in (BUSY, UNAVAILABLE):
            error.retry_after = _retry_after(headers)
        return error

    def _diagnose(self, status: int, clues: str, should_retry: str | None) -> tuple[str, str, str]:
        settings = self._settings
        if status == 402 or "insufficient_quota" in clues:
            return NO_BALANCE, "says that the account has no balance", "Top it up."
        if status == 413 or (status != 429 and _OVERFLOW.search(clues)):
            fix = "Send less, or lower max_tokens."
            return CONTEXT_OVERFLOW, "finds the request too long for its model", fix
        is_passing = status in (408, 409, 429) or status >= 500
        if should_retry == "true" or (is_passing and should_retry != "false"):
            if status == 429:
                return BUSY, "is limiting the rate of requests", _TRY_AGAIN
            return UNAVAILABLE, "is failing", _TRY_AGAIN
        if status != 401 and _NO_MODEL.search(clues):
            fix = "Check the setting `model`, and that the server has it."
            return UNKNOWN_MODEL, f"has no model {quoted(settings.model)}", fix
        if status in (401, 403) and settings.bearer_variable:
            return BAD_KEY, "refuses the key", f"Put a valid one in {settings.bearer_variable}."
        if status in (401, 403):
            variable = settings.dialect.key_variable or "MY_API_KEY"
            fix = (
                f"Set a variable such as {variable}, list it under the service's `env`, "
                "and name it in the setting `bearer_variable`."
            )
            return MISSING_KEY, "wants a key, and none is set for this `base_url`", fix
        if status in (404, 405) or status < 400:
            fix = "Check the setting `base_url`, which often ends in /v1."
            return BAD_REQUEST, f"serves no chat at {settings.url.path}", fix
        if "reasoning_effort" in clues:
            fix = "Change `reasoning`: some models take tools only when it is `none`."
            return BAD_REQUEST, "refuses the request", fix
        return BAD_REQUEST, "refuses the request", "Correct the input or the settings."

    def _error(self, reason: str, what: str, fix: str) -> SkillError:
        return SkillError(reason, f"{self._who} {what}. {fix}")


def _fields_of(body: bytes | str) -> dict[str, Any]:
    """Whatever its content type, with or without an `error` around it."""
    try:
        value = from_json(body)
    except ValueError:
        value = _text(body).strip()
    if isinstance(value, dict):
        value = value.get("error") or value.get("detail") or value
    return value if isinstance(value, dict) else {"message": value}


def _retry_after(headers: Mapping[str, str]) -> float:
    readers: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for read in readers:
        with contextlib.suppress(KeyError, ValueError, OverflowError):
            if math.isfinite(seconds := read()):
                return min(max(seconds, 0.0), _LONGEST_WAIT)
    return 0.0


def _cause(error: Exception) -> str:
    return secrets.redact(str(error))[:200].rstrip(".") or type(error).__name__


def _shown(data: bytes | str) -> str:
    return quoted(secrets.redact(_text(data)), 400)  # Hidden first, or the cut could halve a key.


def _text(data: bytes | str) -> str:
    return data if isinstance(data, str) else data.decode(errors="replace")
