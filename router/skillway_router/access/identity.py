"""A verified caller, and the scopes that say what it may do."""

import math
from dataclasses import dataclass

from skillway.contract import check_route_name
from skillway.errors import Forbidden
from skillway.hints import quoted

ADMIN, READ_RUNS, READ_METRICS = "admin", "runs:read", "metrics:read"
SEE_FIGURES = READ_METRICS, READ_RUNS, ADMIN  # Any of them will do.
CALL, REGISTER = "call", "register"  # Each is followed by a colon, and a service's name or `*`.
MAX_USER_LENGTH = 256


@dataclass(frozen=True, slots=True)
class Identity:
    user: str
    scopes: frozenset[str]
    expires_at: float = math.inf

    def may(self, action: str, service: str) -> bool:
        return f"{action}:*" in self.scopes or f"{action}:{service}" in self.scopes

    def may_see(self, service: str) -> bool:
        return ADMIN in self.scopes or self.may(CALL, service)

    def services_for(self, action: str) -> frozenset[str]:
        """Their names, where `*` is all."""
        parts = (scope.partition(":") for scope in self.scopes)
        return frozenset(name for verb, _, name in parts if verb == action)

    def require(self, *any_of: str) -> None:
        if self.scopes.isdisjoint(any_of):
            raise self.lacks(*any_of)

    def lacks(self, *scopes: str) -> Forbidden:
        return Forbidden(
            f"This takes the scope {' or '.join(map(quoted, scopes))}, which the token of "
            f"{quoted(self.user)} does not have. `skillway token --scope` signs one that does."
        )


# Everyone, on a router that checks no tokens and so listens only on loopback.
ANONYMOUS = Identity("", frozenset({ADMIN, READ_RUNS, f"{CALL}:*", f"{REGISTER}:*"}))


def check_scope(scope: str) -> str:
    action, _, name = scope.partition(":")
    if action in (CALL, REGISTER) and name:
        return scope if name == "*" else f"{action}:{check_route_name(name)}"
    if scope not in (ADMIN, READ_RUNS, READ_METRICS):
        raise ValueError(
            f"{quoted(scope)} is not a scope: use call:NAME, call:*, register:NAME, register:*, "
            f"{READ_METRICS}, {READ_RUNS} or {ADMIN}"
        )
    return scope


def check_user(user: object) -> str:
    if not (isinstance(user, str) and 0 < len(user) <= MAX_USER_LENGTH and user.isprintable()):
        raise ValueError(f"a user is one line of text, of 1 to {MAX_USER_LENGTH} characters")
    return user
