"""Every change to a service's stored state, with the words that go on record for it."""

import uuid
from dataclasses import dataclass
from typing import Any, TypeVar

from skillway.contract import Contract
from skillway_router.config.rollout import RolloutPolicy
from skillway_router.config.webhooks import EventKind
from skillway_router.rollouts.state import (
    WHOLE_SERVICE,
    Rollout,
    ServiceState,
    Step,
    Stored,
    store_contract,
)

S = TypeVar("S", bound=Stored)


@dataclass(frozen=True)
class Change:
    state: ServiceState
    kind: EventKind
    version: str
    message: str


def _with(model: S, **fields: Any) -> S:
    return model.model_copy(update=fields)


def _without(versions: list[str], *unwanted: str) -> list[str]:
    return [each for each in versions if each not in unwanted]


def _with_stable(state: ServiceState, contract: Contract) -> ServiceState:
    return _with(
        state,
        stable=contract.version,
        previous_stable=state.previous_stable if state.stable == contract.version else state.stable,
        stable_contract=store_contract(contract),
        rolled_back=_without(state.rolled_back, contract.version),
        superseded=_without(state.superseded, contract.version),
    )


def start(
    state: ServiceState,
    stable: Contract,
    candidate: Contract,
    policy: RolloutPolicy,
    now: float,
    *,
    shadow: bool,
    note: str,
) -> Change:
    steps = [
        Step(
            percent=each.percent,
            min_calls=each.min_calls or policy.min_calls,
            min_time=each.min_time or policy.min_time,
        )
        for each in policy.steps
    ]
    rollout = Rollout(
        id=uuid.uuid4().hex,
        stable=stable.version,
        candidate=candidate.version,
        candidate_contract=store_contract(candidate),
        phase="shadowing" if shadow else "running",
        steps=steps,
        manual=policy.promotion == "manual",
        false_alarm_rate=policy.false_alarm_rate,
        warm_up_calls=policy.warm_up_calls,
        slow_factor=policy.slow_factor,
        percent=0 if shadow else steps[0].percent,
        step_began=now,
    )
    state = _with(_with_stable(state, stable), rollout=rollout)
    if not shadow:
        state = _with(state, weights={}, rolled_back=_without(state.rolled_back, candidate.version))
    how = "as a shadow" if shadow else f"at {rollout.percent:g}%"
    message = f"started {how} beside {stable.version}{note}"
    return Change(state, "rollout_started", candidate.version, message)


def _move(
    state: ServiceState, rollout: Rollout, kind: EventKind, message: str, **fields: Any
) -> Change:
    return Change(_with(state, rollout=_with(rollout, **fields)), kind, rollout.candidate, message)


def next_step(state: ServiceState, rollout: Rollout, now: float) -> Change:
    step = rollout.step + 1
    percent = rollout.steps[step].percent
    message = f"moved on to {percent:g}%"
    return _move(
        state, rollout, "rollout_step", message, step=step, percent=percent, step_began=now
    )


def await_promotion(state: ServiceState, rollout: Rollout) -> Change:
    message = "passed every step, and waits for `skillway rollout promote`"
    return _move(state, rollout, "promotion_awaited", message, phase="awaiting_promotion")


def pause(state: ServiceState, rollout: Rollout, percent: float) -> Change:
    message = f"paused at {percent:g}% by an operator"
    return _move(state, rollout, "rollout_paused", message, phase="paused", percent=percent)


def resume(state: ServiceState, rollout: Rollout, now: float) -> Change:
    """From the furthest step that the share has reached, or the current one if that is further."""
    reached = [at for at, step in enumerate(rollout.steps) if step.percent <= rollout.percent]
    step = max([rollout.step, *reached])
    percent = rollout.steps[step].percent
    fields = {"phase": "running", "step": step, "percent": percent, "step_began": now}
    return _move(state, rollout, "rollout_step", f"resumed at {percent:g}%", **fields)


def promote(state: ServiceState, rollout: Rollout, candidate: Contract, reason: str) -> Change:
    state = _with(
        _with_stable(state, candidate),
        superseded=[*_without(state.superseded, candidate.version, rollout.stable), rollout.stable],
    )
    verdict = f"promoted: {reason}"
    return _move(state, rollout, "promoted", verdict, phase="promoted", verdict=verdict)


def roll_back(state: ServiceState, rollout: Rollout, reason: str) -> Change:
    state = _with(
        state,
        rolled_back=[*_without(state.rolled_back, rollout.candidate), rollout.candidate],
        weights={},
    )
    verdict = f"rolled back: {reason}"
    return _move(state, rollout, "rolled_back", verdict, phase="rolled_back", verdict=verdict)


def hold(state: ServiceState, rollout: Rollout, suspicion: str) -> Change:
    return _move(state, rollout, "rollout_held", f"is {suspicion}", held_at=rollout.step)


def end_shadow(state: ServiceState, rollout: Rollout) -> Change:
    verdict = "ended as a shadow, by an operator"
    return _move(state, rollout, "shadow_ended", verdict, phase="ended", verdict=verdict)


def undo(state: ServiceState, promoted: str, previous: Contract) -> Change:
    verdict = (
        f"rolled back: an operator undid its promotion, and {previous.version} is stable again"
    )
    rolled_back, rollout = [*state.rolled_back, promoted], state.rollout
    if rollout and rollout.candidate == promoted:
        rollout = _with(rollout, phase="rolled_back", verdict=verdict)
    state = _with_stable(
        _with(state, rolled_back=rolled_back, rollout=rollout, weights={}), previous
    )
    return Change(_with(state, previous_stable=None), "rolled_back", promoted, verdict)


def adopt_stand_in(state: ServiceState, stand_in: Contract, absent: str) -> Change:
    message = f"is stable now, after standing in for {absent}"
    state = _with(state, superseded=[*_without(state.superseded, absent), absent])
    return Change(
        _with_stable(_with(state, stable=absent), stand_in), "promoted", stand_in.version, message
    )


def set_weights(
    state: ServiceState, stable: Contract, weights: dict[str, float], note: str
) -> Change:
    shares = ", ".join(f"{version}={weight:g}" for version, weight in weights.items())
    message = f"has weights {shares}{note}" if weights else "has the configuration's weights again"
    return Change(_with(_with_stable(state, stable), weights=weights), "weights_set", "", message)


def set_enabled(state: ServiceState, version: str, *, enabled: bool) -> Change:
    switch = version or WHOLE_SERVICE
    others = _without(state.disabled, switch)
    if enabled:
        return Change(_with(state, disabled=others), "enabled", version, "is back in traffic")
    return Change(
        _with(state, disabled=[*others, switch]), "disabled", version, "is out of traffic"
    )
