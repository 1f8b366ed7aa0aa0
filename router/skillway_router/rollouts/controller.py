"""Moves rollouts along. Every router runs one, and the store lets each decision be made once."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Collection

import structlog

from skillway.errors import Conflict, StoreUnavailable
from skillway_router.config.live import LiveConfig
from skillway_router.events.bus import Bus
from skillway_router.fleet.catalog import Catalog
from skillway_router.rollouts import progress, transitions
from skillway_router.rollouts.judge import Judge, contrast
from skillway_router.rollouts.ledger import Dossier, Ledger
from skillway_router.rollouts.state import Rollout, ServiceState
from skillway_router.rollouts.tally import Tally
from skillway_router.rollouts.traffic import Traffic
from skillway_router.rollouts.transitions import Change
from skillway_router.store.database import Database

SYNC_INTERVAL = 0.4

log = structlog.get_logger()


class Controller:
    def __init__(
        self,
        database: Database,
        catalog: Catalog,
        live: LiveConfig,
        bus: Bus,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.traffic = Traffic(catalog)
        self.ledger = Ledger(database, bus, self._apply)
        self.catalog = catalog
        self.live = live
        self.clock = clock
        self.judges: dict[str, Judge] = {}  # Each service's, until its last tally is saved.
        self._standing_in_since: dict[str, float] = {}
        self._alarmed = asyncio.Event()

    async def run(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._alarmed.wait(), SYNC_INTERVAL)
            self._alarmed.clear()
            try:
                await self.sync()
                for name in list(self.catalog.services):
                    if change := self._decide(name):
                        with contextlib.suppress(Conflict):  # Another router decided first.
                            await self.ledger.commit(name, change)
            except StoreUnavailable:
                pass  # The ledger has reported it.
            except Exception:
                log.exception("rollouts could not be moved along; trying again")

    async def sync(self) -> None:
        """Catch up with the store, and pool evidence with the other routers."""
        await self.ledger.refresh()
        judges = dict(self.judges)
        ended = [name for name in judges if not self.ledger.state(name).live_rollout]
        peers = await self.ledger.exchange(
            {each.rollout.id: each.tally for each in judges.values()}
        )
        for name, judge in judges.items():
            judge.peers = peers[judge.rollout.id]
            judge.review()
            if name in ended and self.judges.get(name) is judge:
                del self.judges[name]

    async def dossiers(self, names: Collection[str]) -> list[Dossier]:
        """From the store or, while it is down, from what this router is acting on."""
        with contextlib.suppress(StoreUnavailable):
            if not self.ledger.outage:
                await self.sync()
                return await self.ledger.dossiers(names or sorted(self.ledger.states))
        return [
            Dossier(
                name,
                self.ledger.revisions.get(name, 0),
                self.traffic.states.get(name, ServiceState()),
                self.judges[name].pooled if name in self.judges else Tally(),
            )
            for name in names or sorted(self.ledger.states)
        ]

    def hindrance(self, name: str, rollout: Rollout, tally: Tally) -> str | None:
        """Why a rollout must stay at its step, or None if it may go on."""
        for number in (rollout.candidate, rollout.stable)[: 1 if rollout.percent == 100 else 2]:
            version = self.catalog.version(name, number)
            if not version or not version.healthy:
                return (
                    f"not enough data: nothing counts while {number} is down, resting or disabled"
                )
        return progress.hindrance(rollout, tally, self.clock())

    def _apply(self, name: str) -> None:
        state, judge = self.ledger.state(name), self.judges.get(name)
        if (rollout := state.live_rollout) and not (judge and judge.rollout.id == rollout.id):
            judge = self.judges[name] = Judge(rollout, lambda: self._on_alarm(name))
        self.traffic.apply(name, state, judge)

    def _on_alarm(self, name: str) -> None:
        self._apply(name)
        self._alarmed.set()

    def _decide(self, name: str) -> Change | None:
        if name not in self.catalog.services:
            return None
        if rollout := self.ledger.state(name).live_rollout:
            return self._decide_rollout(name, rollout, self.judges[name])
        return self._decide_stand_in(name)

    def _decide_rollout(self, name: str, rollout: Rollout, judge: Judge) -> Change | None:
        state = self.ledger.state(name)
        if judge.alarm:
            return transitions.roll_back(state, rollout, judge.alarm)
        if rollout.phase != "running" or self.hindrance(name, rollout, judge.pooled):
            return None
        if rollout.step + 1 < len(rollout.steps):
            return transitions.next_step(state, rollout, self.clock())
        if rollout.manual:
            return transitions.await_promotion(state, rollout)
        pooled, candidate = judge.pooled, self.catalog.services[name][rollout.candidate]
        figures = contrast("errors", pooled.canary.all_judged(), pooled.stable.all_judged())
        return transitions.promote(
            state, rollout, candidate.contract, f"it passed every step; {figures}"
        )

    def _decide_stand_in(self, name: str) -> Change | None:
        stable, acting = self.catalog.stable(name), self.catalog.acting_stable(name)
        if acting is stable or stable.instances or stable.disabled:
            self._standing_in_since.pop(name, None)
            return None
        since = self._standing_in_since.setdefault(name, self.clock())
        if self.clock() - since < self.live.config.discovery.forget_after:
            return None
        return transitions.adopt_stand_in(self.ledger.state(name), acting.contract, stable.number)
