"""Condemns a canary whose breaker has starved the judge, if stable is demonstrably well."""

FAILED_PROBES = 2
_FAILURES_BEFORE_RESTING = 3
_TOO_UNLIKELY = 1e-6


class ProbeWatch:
    """A closed breaker does not show that stable is well: in an outage, it may just fail slowly.

    So a failed probe counts only when the next call that starts on stable succeeds. For a
    repeatable call, that is the probe's own input, which rules out a poison one too.
    """

    def __init__(self) -> None:
        self.failed_probes = 0
        self.stable_calls = 0
        self.stable_failures = 0
        self._spell = 0  # Of the canary's failures. Its next success starts another.
        self.unconfirmed = False

    def canary_ended(self, *, ok: bool, probe: bool) -> None:
        if ok:
            self._spell += 1
            self.failed_probes = self.stable_calls = self.stable_failures = 0
        self.unconfirmed = not ok and (probe or self.unconfirmed)

    def confirm(self) -> int:
        """For the call that starts on stable while a probe is `unconfirmed`: its token."""
        self.unconfirmed = False
        return self._spell

    def stable_ended(self, token: int | None, *, ok: bool) -> None:
        self.stable_calls += 1
        self.stable_failures += not ok
        self.failed_probes += ok and token == self._spell

    @property
    def condemns(self) -> bool:
        """Two probes at least, and more while stable's own failures could explain the streak."""
        if self.failed_probes < FAILED_PROBES:
            return False
        stable_rate = (self.stable_failures + 1) / (self.stable_calls + 2)
        return stable_rate ** (_FAILURES_BEFORE_RESTING + self.failed_probes) <= _TOO_UNLIKELY
