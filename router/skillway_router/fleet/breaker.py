"""Rests an instance that keeps failing."""

from dataclasses import dataclass

from skillway_router.config.model import BreakerPolicy


@dataclass(slots=True, eq=False)
class Closed:
    failures: int = 0


@dataclass(slots=True, eq=False)
class Open:
    cooldown: float
    probe_at: float


@dataclass(frozen=True, slots=True)
class Probe:
    of: Open


# A call reports with what it was admitted under, so a late result cannot move a newer state.
Ticket = Closed | Open | Probe


class Breaker:
    """It only advises. A call with nowhere else to go is admitted even while it is open."""

    def __init__(self) -> None:
        self._state: Closed | Open = Closed()
        self.resting = False

    def probe_is_due(self, now: float) -> bool:
        return isinstance(self._state, Open) and now >= self._state.probe_at

    def admit(self, now: float) -> Ticket:
        state = self._state
        if isinstance(state, Open) and now >= state.probe_at:
            state.probe_at = now + state.cooldown  # So a probe that never reports cannot wedge it.
            return Probe(state)
        return state

    def succeeded(self, ticket: Ticket) -> None:
        if isinstance(ticket, Closed):
            ticket.failures = 0
        elif (ticket.of if isinstance(ticket, Probe) else ticket) is self._state:
            self._state, self.resting = Closed(), False

    def failed(self, ticket: Ticket, policy: BreakerPolicy, now: float) -> None:
        if isinstance(ticket, Probe) and ticket.of is self._state:
            ticket.of.cooldown = min(
                2 * ticket.of.cooldown, max(policy.max_cooldown, policy.cooldown)
            )
            ticket.of.probe_at = now + ticket.of.cooldown
        elif isinstance(ticket, Closed) and ticket is self._state:
            ticket.failures += 1
            if ticket.failures >= policy.failures:
                self._state, self.resting = Open(policy.cooldown, now + policy.cooldown), True
