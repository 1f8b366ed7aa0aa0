"""A run that outlives its router, its caller and the processes of its agents.

A result is stored before anyone hears it, and the intent of a side effect before it is sent. So
the run can be called again from its root at any time, with finished calls answered from the record.
"""

import asyncio
import time
from typing import Any

from skillway import tasks
from skillway.contract import Effects
from skillway.errors import (
    Blame,
    Cancelled,
    Conflict,
    Diverged,
    MeshError,
    MissingDependency,
    OutcomeUnknown,
    Overloaded,
    RateLimited,
    Unavailable,
    UnknownService,
    UnknownVersion,
)
from skillway.gateway.backend import Response
from skillway.usage import Usage
from skillway.v1.runs_pb2 import CallRecord
from skillway_router.config.model import Limits
from skillway_router.fleet.version import Version
from skillway_router.journal import records
from skillway_router.journal.recording import Recording
from skillway_router.journal.records import Outcome
from skillway_router.journal.writer import Writer
from skillway_router.routing import budgets
from skillway_router.routing.call import Call, Onward
from skillway_router.store.runs import Records, RunRow

STALL = 5.0
MOST_LOSSES = 10  # Past this, the call itself is taken to be what kills its service.
_FIRST_WAIT, _LONGEST_WAIT = 0.05, 1.0
_PASSING = Unavailable | OutcomeUnknown | Overloaded | RateLimited | MissingDependency
_NOT_UP_YET = UnknownService | UnknownVersion


class DurableRun(Recording):
    def __init__(
        self, root: Call, row: RunRow, writer: Writer, limits: Limits, past: Records
    ) -> None:
        super().__init__(root, row, writer)
        self.accepts_divergence = False
        self._limits = limits
        self._finished = {key: each for key, each in past.items() if records.is_finished(each)}
        self._uncharged = set(self._finished)
        self._tasks: dict[str, asyncio.Task[CallRecord]] = {}
        self._acting: dict[str, Version] = {}  # Sent to code with side effects.
        self._saving: set[str] = set()
        self._held: set[str] = set()
        # Each side effect so far, with the keys of the calls above it.
        self._effects = {
            key: {above.key for above in records.lineage(each.parent_key, past)}
            for key, each in past.items()
            if each.acted
        }
        self._owed: set[str] = set()  # Those that an agent, entered again, has yet to ask for.
        self._stop: MeshError | None = None
        for each in past.values():
            self._mask.learn(each.input_json, each.output_json, names=each.secret_fields)

    @property
    def can_pause(self) -> bool:
        """An agent with side effects of its own could not be entered again."""
        return not any(version.contract.is_agent for version in self._acting.values())

    async def run(self, onward: Onward) -> Response:
        outcome: Outcome = None
        try:
            try:
                outcome = await self.serve(self.root, onward)
            except MeshError as error:
                outcome = error
            while self._tasks:
                await asyncio.wait(self._tasks.values())
        finally:
            await tasks.stop(*self._tasks.values())
        if isinstance(self._stop, OutcomeUnknown | Diverged):
            self.row.status = "stopped"
            self.row.reason, self.row.message = self._stop.reason, self._stop.message
        elif not self._stop:
            self.conclude(outcome)
        await self.commit()
        if not isinstance(outcome := self._stop or outcome, Response):
            raise outcome
        return outcome

    def stop(self, why: MeshError) -> None:
        """Unwind the run. Side effects in flight are left to end, so their outcome is known."""
        self._stop = why if isinstance(self._stop, Unavailable | None) else self._stop
        for key, task in self._tasks.items():
            if key not in self._acting or self._acting[key].contract.is_agent:
                task.cancel()

    def cancel(self) -> None:
        self._stop = Conflict("The run was cancelled, or belongs to another router now.")
        for task in self._tasks.values():
            task.cancel()

    async def serve(self, call: Call, onward: Onward) -> Response:
        key = call.path
        self._owed.discard(key)
        record = self._finished.get(key)
        if record or key in self._tasks:
            call.run.calls -= key != self.root.path and key not in self._uncharged
        while not record:
            if self._stop:
                raise Cancelled("The run is stopping.")
            if not (task := self._tasks.get(key)):
                task = self._tasks[key] = asyncio.create_task(self._perform(call, onward))
                task.add_done_callback(lambda _: self._tasks.pop(key))
            try:
                await asyncio.wait([task])
            finally:
                # The caller may only have crashed, and will then ask for this outcome again.
                if key not in self._acting and key not in self._saving:
                    task.cancel()
            record = self._finished.get(key) if task.cancelled() else task.result()
        if self._owed:
            self._owed -= self._effects_beneath(key)
        if key in self._uncharged:
            self._uncharged.remove(key)
            if record.HasField("usage"):
                budgets.charge(call, Usage.from_proto(record.usage), self._limits)
        return records.recall(record, self.row.id)

    async def before_sending(self, call: Call, version: Version) -> None:
        key = call.path
        if version.contract.effects is Effects.SIDE_EFFECTS and key not in self._acting:
            if self._owed - self._effects_beneath(key) and not self.accepts_divergence:
                await self._hold(call)
            self._acting[key] = version
            self._effects[key] = {above.path for above in call.lineage()} - {key}
            self.announce(call)
            await self.commit()
        if version.contract.is_agent and self._effects:
            self._owed |= self._effects_beneath(key)

    def _fields(self, call: Call) -> dict[str, Any]:
        fields = super()._fields(call)
        fields["acted"] = call.path in self._acting
        return fields

    async def _perform(self, call: Call, onward: Onward) -> CallRecord:
        key = call.path
        if call not in self._began:
            self.begin(call)
        try:
            try:
                outcome = await self._persist(call, onward)
            except BaseException:
                self.end(call, None)
                if key in self._acting and not self._stop:
                    self.stop(self._doubt(call))
                raise
            if isinstance(outcome, MeshError) and not outcome.started:
                self._never_acted(key)
            self._saving.add(key)
            record = self.end(call, outcome)
            if call.parent:  # The root's record goes with the run's end.
                await self.commit()
            self._finished[key] = record
            return record
        finally:
            self._saving.discard(key)
            self._acting.pop(key, None)

    async def _persist(self, call: Call, onward: Onward) -> Response | MeshError:
        """Wait out whatever says nothing about the call itself, such as a restart."""
        wait, losses = _FIRST_WAIT, 0
        while True:
            try:
                return await onward(call)
            except MeshError as error:
                is_own = error.blame is not Blame.DEPENDENCY
                if call.path in self._acting and error.started:
                    if not (isinstance(error, OutcomeUnknown) and is_own):
                        return error
                    self.stop(self._doubt(call))
                    raise asyncio.CancelledError from None
                if call.path in self._acting:
                    self._never_acted(call.path)
                    self.announce(call)
                if self._stop:
                    raise asyncio.CancelledError from None
                losses += error.started
                wait = max(min(2 * wait, _LONGEST_WAIT), error.retry_after)
                may_pass = isinstance(error, _PASSING) or (
                    isinstance(error, _NOT_UP_YET) and not call.parent
                )
                if (
                    not (is_own and may_pass)
                    or losses > MOST_LOSSES
                    or time.monotonic() + wait > call.deadline
                ):
                    return error
            await asyncio.sleep(wait)
            call.is_admitted = False

    def _never_acted(self, key: str) -> None:
        if self._acting.pop(key, None):
            del self._effects[key]

    async def _hold(self, call: Call) -> None:
        """A changed input makes a new key, so divergence would look like progress."""
        key, self._held = call.path, self._held | {call.path}
        try:
            while owed := self._owed - self._effects_beneath(key):
                left = call.deadline - time.monotonic() - 0.05
                await tasks.until(lambda: not owed <= self._owed, max(0, min(STALL, left)))
                if owed <= self._owed and (left <= STALL or not self._awaits_a_skill()):
                    self.stop(self._divergence(call, self._finished.get(min(owed))))
                    await asyncio.sleep(0)  # Where the cancellation lands.
        finally:
            self._held -= {key}

    def _awaits_a_skill(self) -> bool:
        running = (call for call in self._began if call.path not in self._held)
        return any(not (call.chosen and call.chosen.contract.is_agent) for call in running)

    def _effects_beneath(self, key: str) -> set[str]:
        return {effect for effect, above in self._effects.items() if key in above}

    def _doubt(self, call: Call) -> OutcomeUnknown:
        return doubt(self.row.id, call.request.target, call.path)

    def _divergence(self, call: Call, missed: CallRecord | None) -> Diverged:
        had = f"'{missed.target}'" if missed else "a service"
        return Diverged(
            f"Entered again, the run wants a new side effect of '{call.request.target}', and has "
            f"not asked for the one that {had} already had. An agent has changed, or varies its "
            f"inputs. Put it back and `skillway runs resume {self.row.id}`, or cancel the run.",
            service=call.ancestors[-1] if call.ancestors else "",
        )


def doubt(run_id: str, service: str, key: str) -> OutcomeUnknown:
    return OutcomeUnknown(
        f"Contact was lost while '{service}' was running (call {key[:8]}), so it may or may not "
        f"have had its effect. The run has stopped. Find out, then `skillway runs resume {run_id}` "
        "with --output, --never-ran or --failed.",
        service=service,
    )
