"""This router's copy of the stored state, and the one way to change it."""

import asyncio
import uuid
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import structlog
from sqlalchemy import Connection

from skillway.database import Database
from skillway.errors import Conflict, StoreUnavailable
from skillway_router.events.bus import Bus, Event
from skillway_router.rollouts import tally
from skillway_router.rollouts.state import ServiceState
from skillway_router.rollouts.tally import Tally
from skillway_router.rollouts.transitions import Change
from skillway_router.store import records

T = TypeVar("T")
_News = dict[str, tuple[int, records.Document, list[Event]]]

HISTORY_LENGTH = 20
_UNSTEERED = ServiceState()

log = structlog.get_logger()


@dataclass
class Dossier:
    name: str
    revision: int
    state: ServiceState
    tally: Tally = field(default_factory=Tally)
    history: list[Event] = field(default_factory=list)


class Ledger:
    """Its methods raise `StoreUnavailable`, and then the copy stays as it was."""

    def __init__(self, database: Database, bus: Bus, on_change: Callable[[str], None]) -> None:
        self.states: dict[str, ServiceState] = {}
        self.revisions: dict[str, int] = {}
        self.outage: str | None = None
        self._database = database
        self._bus = bus
        self._on_change = on_change
        self._router = uuid.uuid4().hex
        self._loaded = False
        self._reading = asyncio.Lock()  # So that each change is reported once.
        self._saved: dict[str, records.Document] = {}

    def state(self, name: str) -> ServiceState:
        return self.states.get(name, _UNSTEERED)

    async def refresh(self) -> None:
        def read(connection: Connection) -> _News:
            found: _News = {}
            stored = records.revisions(connection)
            for name in known.keys() - stored.keys():
                found[name] = 0, {}, []
            for name in (name for name in stored if stored[name] != known.get(name)):
                revision, document = records.state(connection, name)
                news = range(known.get(name, 0) + 1 if self._loaded else revision + 1, revision + 1)
                found[name] = (
                    revision,
                    document,
                    records.changes(connection, name, news, self._router),
                )
            return found

        async with self._reading:
            known = {name: revision for name, revision in self.revisions.items() if revision}
            for name, (revision, document, events) in (await self._run(read)).items():
                self.states[name], self.revisions[name] = (
                    ServiceState.model_validate(document),
                    revision,
                )
                self._on_change(name)
                for event in events:
                    log.info(event.message, **({"user": event.user} if event.user else {}))
                    self._bus.publish(event)
            self._loaded = True

    async def commit(self, name: str, change: Change, user: str = "") -> None:
        """Write a change made from the current copy. Raises `Conflict` if that is stale."""
        revision, before, after = (
            self.revisions.get(name, 0),
            self.state(name).rollout,
            change.state.rollout,
        )
        subject = f"{name} {change.version}".strip()
        why = Event(change.kind, f"{subject} {change.message}", name, change.version, user=user)

        def write(connection: Connection) -> None:
            document = change.state.model_dump(mode="json")
            records.replace_state(connection, name, revision, document, why, self._router)
            if before and after and before.id != after.id:
                records.drop_tallies(connection, before.id)

        try:
            await self._run(write)
        except Conflict:
            await self.refresh()
            raise
        await self.refresh()

    async def exchange(self, own: Mapping[str, Tally]) -> dict[str, Tally]:
        """Save this router's tallies, by rollout, and return the other routers' totals for each."""
        documents = {rollout: tally.to_document(each) for rollout, each in own.items()}
        unsaved = {key: each for key, each in documents.items() if each != self._saved.get(key)}

        def swap(connection: Connection) -> dict[str, list[records.Document]]:
            records.save_tallies(connection, self._router, unsaved)
            return records.load_tallies(connection, documents, except_router=self._router)

        others = await self._run(swap) if documents else {}
        self._saved = documents
        return {rollout: tally.from_documents(others.get(rollout, ())) for rollout in documents}

    async def dossiers(self, names: Collection[str]) -> list[Dossier]:
        """Each service's state now, its recent history, and the totals of its last rollout."""
        dossiers = [Dossier(name, self.revisions.get(name, 0), self.state(name)) for name in names]

        def read(connection: Connection) -> list[Dossier]:
            for each in dossiers:
                recent = range(each.revision + 1 - HISTORY_LENGTH, each.revision + 1)
                each.history = records.changes(connection, each.name, recent, self._router)
                if rollout := each.state.rollout:
                    documents = records.load_tallies(connection, [rollout.id])
                    each.tally = tally.from_documents(documents[rollout.id])
            return dossiers

        return await self._run(read)

    async def _run(self, transaction: Callable[[Connection], T]) -> T:
        try:
            result = await self._database.run(transaction)
        except StoreUnavailable as error:
            if not self.outage:
                message = f"The store is down ({error}). Calls flow on the last known routes."
                log.error(message)
                self._bus.publish(Event("store_down", message))
            self.outage = error.message
            raise
        if self.outage:
            self.outage = None
            log.info("the store is back")
            self._bus.publish(Event("store_up", "The store is back."))
        return result
