"""What an operator can ask for. Each is checked against fresh state, then made or refused."""

import contextlib
from collections.abc import Callable

from skillway.contract import Contract, Effects, full_version
from skillway.errors import Conflict, Refused, StoreUnavailable
from skillway_router.config.model import check_weights
from skillway_router.fleet.version import Version
from skillway_router.rollouts import gate, transitions
from skillway_router.rollouts.controller import Controller
from skillway_router.rollouts.state import WHOLE_SERVICE, Rollout
from skillway_router.rollouts.transitions import Change


async def execute(
    controller: Controller,
    name: str,
    if_revision: int | None,
    command: Callable[["Commands"], Change],
    user: str,
) -> None:
    ledger = controller.ledger
    try:
        await ledger.refresh()
    except StoreUnavailable as error:
        raise StoreUnavailable(
            f"Nothing was changed, since the store is down ({error}). Calls flow on the last "
            "known routes. Try again when it is back."
        ) from None
    if if_revision not in (None, ledger.revisions.get(name, 0)):
        raise Conflict.over(name)
    try:
        await ledger.commit(name, command(Commands(controller, name)), user)
    except StoreUnavailable as error:
        raise StoreUnavailable(
            f"The store went down ({error}) as the change was being written. When it is back, "
            "`skillway rollout status` will show whether it was made.",
            started=True,
        ) from None


class Commands:
    def __init__(self, controller: Controller, name: str) -> None:
        self._name = name
        self._state = controller.ledger.state(name)
        self._judge = controller.judges.get(name)
        self._catalog = controller.catalog
        self._policy = controller.live.config.route(name).rollout
        self._now = controller.clock()

    def start(self, number: str, *, allow_breaking: bool, shadow: bool) -> Change:
        candidate, stable = self._catalog.find(self._name, number), self._catalog.stable(self._name)
        if running := self._state.live_rollout:
            is_its_shadow = running.phase == "shadowing" and running.candidate == candidate.number
            if shadow or not is_its_shadow:
                raise Refused(
                    f"A rollout of {self._name} {running.candidate} is in progress. "
                    "Promote or abort it first."
                )
        if candidate is stable:
            raise Refused(f"{stable.contract.label} is stable already. Name the new version.")
        gate.check_ready(candidate, self._catalog)
        effects = max(self._catalog.effects(stable), self._catalog.effects(candidate))
        if shadow and effects is not Effects.READ_ONLY:
            raise Refused(
                f"A shadow runs each call twice, so it is only for READ_ONLY services, and "
                f"'{self._name}' is {effects.name}. Start the rollout without --shadow."
            )
        note = gate.check_contract(candidate, self._catalog, allow_breaking=allow_breaking)
        return transitions.start(
            self._state,
            stable.contract,
            candidate.contract,
            self._policy,
            self._now,
            shadow=shadow,
            note=note,
        )

    def set_weights(self, given: dict[str, float], *, allow_breaking: bool) -> Change:
        stable = self._catalog.find_stable(self._name)
        try:
            weights = check_weights(given) if given else {}
        except ValueError as error:
            raise Refused(f"The weights are wrong: {error}.") from None
        versions = [self._catalog.find(self._name, number) for number in weights]
        wanted = [version for version in versions if weights[version.number]]
        for version in wanted:
            gate.check_ready(version, self._catalog)
        if self._state.live_rollout:
            return self._set_share(
                self._rollout("have weights", "running", "paused", "awaiting_promotion"), weights
            )
        note = "".join(self._admit(each, allow_breaking) for each in wanted if each is not stable)
        return transitions.set_weights(self._state, stable.contract, weights, note)

    def _admit(self, version: Version, allow_breaking: bool) -> str:
        if version.rolled_back:
            raise Refused(
                f"{version.contract.label} was rolled back. "
                "Try it again with `skillway rollout start`."
            )
        return gate.check_contract(version, self._catalog, allow_breaking=allow_breaking)

    def _set_share(self, rollout: Rollout, weights: dict[str, float]) -> Change:
        if not weights or weights.keys() - {rollout.stable, rollout.candidate}:
            raise Refused(
                f"During this rollout, weigh only {rollout.stable} and {rollout.candidate}."
            )
        percent = 100 * (weights.get(rollout.candidate, 0) / sum(weights.values()))
        return transitions.pause(self._state, rollout, percent)

    def pause(self) -> Change:
        rollout = self._rollout("be paused", "running")
        return transitions.pause(self._state, rollout, rollout.percent)

    def resume(self) -> Change:
        return transitions.resume(self._state, self._rollout("be resumed", "paused"), self._now)

    def promote(self) -> Change:
        rollout = self._rollout("be promoted", "running", "paused", "awaiting_promotion")
        if self._judge and self._judge.alarm:
            raise Refused(
                f"{self._name} {rollout.candidate} is being rolled back: {self._judge.alarm}."
            )
        if gate.has_changed(rollout, self._name, self._catalog):
            raise Refused(f"The contract of {self._name} {rollout.candidate} has changed.")
        return transitions.promote(
            self._state, rollout, self._ready(rollout.candidate), "by an operator"
        )

    def abort(self) -> Change:
        rollout = self._rollout("be aborted")
        if rollout.phase == "shadowing":
            return transitions.end_shadow(self._state, rollout)
        usable = [
            each.number
            for each in self._catalog.services.get(self._name, {}).values()
            if each.usable
        ]
        if rollout.candidate in usable and rollout.stable not in usable:
            raise Refused(
                f"{self._name} {rollout.stable} can take no calls, so an abort would fail them "
                f"all. Bring it back, or `skillway disable {self._name} {rollout.candidate}`."
            )
        return transitions.roll_back(self._state, rollout, "aborted by an operator")

    def undo(self) -> Change:
        promoted, previous = self._catalog.find_stable(self._name), self._state.previous_stable
        if self._state.live_rollout:
            raise Refused(f"A rollout of '{self._name}' is in progress. To stop it, abort it.")
        if not previous:
            raise Refused(f"'{self._name}' has no promotion to undo.")
        return transitions.undo(self._state, promoted.number, self._ready(previous))

    def disable(self, number: str) -> Change:
        self._catalog.find_stable(self._name)
        number = number and self._catalog.find(self._name, number).number
        return transitions.set_enabled(self._state, number, enabled=False)

    def enable(self, number: str) -> Change:
        # By the record, since what was disabled may well have been shut down since.
        with contextlib.suppress(ValueError):
            number = number and full_version(number)
        if (number or WHOLE_SERVICE) not in self._state.disabled:
            off = ", ".join(self._state.disabled).replace(WHOLE_SERVICE, "the whole service")
            subject = f"{self._name} {number}".strip()
            raise Refused(f"{subject} is not disabled. Disabled: {off or 'nothing'}.")
        return transitions.set_enabled(self._state, number, enabled=True)

    def _ready(self, number: str) -> Contract:
        if not (version := self._catalog.version(self._name, number)):
            raise Refused(f"{self._name} {number} is not running. Start it first.")
        gate.check_ready(version, self._catalog)
        return version.contract

    def _rollout(self, action: str, *phases: str) -> Rollout:
        """The rollout in progress, which must be in one of `phases` if any are given."""
        if not (rollout := self._state.live_rollout):
            self._catalog.find_stable(self._name)
            last = self._state.rollout
            ending = f" The last, of {last.candidate}, was {last.verdict}." if last else ""
            raise Refused(f"'{self._name}' has no rollout in progress.{ending}")
        if phases and rollout.phase not in phases:
            fix = " Start it without --shadow first." if rollout.phase == "shadowing" else ""
            phase = rollout.phase.replace("_", " ")
            raise Refused(f"The rollout of '{self._name}' is {phase}, so it cannot {action}.{fix}")
        return rollout
