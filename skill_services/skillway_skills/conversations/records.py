"""Reads and writes conversations. Each method is one transaction."""

from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import ColumnElement, Connection, Row, delete, func, select, update

from skillway.database import upsert
from skillway_skills.conversations.tables import conversations, entries


@dataclass(frozen=True)
class Conversation:
    id: str
    now: float
    expires_at: float  # If it is written to now.

    def load(self, store: Connection, except_key: str, max_bytes: int) -> dict[str, Any]:
        if not (head := self._head(store)):
            return {}
        newer_bytes = (
            func.sum(entries.c.size).over(order_by=entries.c.number.desc()) - entries.c.size
        )
        turns = (
            select(entries.c.number, entries.c.value, newer_bytes.label("newer_bytes"))
            .where(
                entries.c.conversation == self.id,
                entries.c.number > head.summary_through,
                entries.c.key != f"turn:{except_key}",
            )
            .subquery()
        )
        rows = store.execute(
            select(turns).where(turns.c.newer_bytes < max_bytes).order_by(turns.c.number)
        )
        return {
            "summary": from_json(head.summary),
            "turns": [{"number": row.number, "value": from_json(row.value)} for row in rows],
        }

    def append(self, store: Connection, key: str, value: Any) -> None:
        self._put(store, f"turn:{key}", value, self._touch(store, new_turns=1))

    def keep(self, store: Connection, key: str, value: Any) -> None:
        self._touch(store)
        self._put(store, f"value:{key}", value, 0)

    def fetch(self, store: Connection, key: str) -> dict[str, Any]:
        wanted = entries.c.conversation == self.id, entries.c.key == f"value:{key}"
        text = self._head(store) and store.scalar(select(entries.c.value).where(*wanted))
        return {"value": from_json(text)} if isinstance(text, str) else {}

    def summarise(self, store: Connection, summary: str, through: int) -> None:
        is_news = conversations.c.summary_through < through, conversations.c.turns >= through
        store.execute(
            update(conversations)
            .where(conversations.c.id == self.id, *is_news)
            .values(summary=to_json(summary).decode(), summary_through=through)
        )

    def forget(self, store: Connection) -> None:
        _delete(store, conversations.c.id == self.id)

    def _head(self, store: Connection) -> Row[Any] | None:
        is_live = conversations.c.id == self.id, conversations.c.expires_at > self.now
        return store.execute(select(conversations).where(*is_live)).first()

    def _touch(self, store: Connection, new_turns: int = 0) -> int:
        """Lock the conversation, put off its expiry, and return the number of its last turn."""
        _delete(store, (conversations.c.id == self.id) & (conversations.c.expires_at <= self.now))
        first = upsert(store, conversations).values(
            id=self.id, expires_at=self.expires_at, turns=new_turns, summary='""', summary_through=0
        )
        later = {"expires_at": self.expires_at, "turns": conversations.c.turns + new_turns}
        either = first.on_conflict_do_update(index_elements=["id"], set_=later)
        return int(store.execute(either.returning(conversations.c.turns)).scalar_one())

    def _put(self, store: Connection, key: str, value: Any, number: int) -> None:
        encoded = to_json(value)
        content = {"size": len(encoded), "value": encoded.decode()}
        entry = upsert(store, entries).values(
            conversation=self.id, key=key, number=number, **content
        )
        store.execute(
            entry.on_conflict_do_update(index_elements=["conversation", "key"], set_=content)
        )


def delete_expired(store: Connection, now: float) -> None:
    oldest = select(conversations.c.id).where(conversations.c.expires_at <= now).limit(5000)
    _delete(store, conversations.c.id.in_(oldest) & (conversations.c.expires_at <= now))


def _delete(store: Connection, which: ColumnElement[bool]) -> None:
    if gone := store.scalars(
        delete(conversations).where(which).returning(conversations.c.id)
    ).all():
        store.execute(delete(entries).where(entries.c.conversation.in_(gone)))
