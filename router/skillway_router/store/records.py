"""Reads and writes the tables. Each function is part of a transaction, and knows no policy."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select, update
from sqlalchemy.exc import IntegrityError

from skillway.errors import Conflict
from skillway_router.events.bus import Event
from skillway_router.store.tables import history, services, tallies

Document = dict[str, Any]


def revisions(connection: Connection) -> dict[str, int]:
    return {
        row.name: row.revision
        for row in connection.execute(select(services.c.name, services.c.revision))
    }


def state(connection: Connection, name: str) -> tuple[int, Document]:
    row = connection.execute(select(services).where(services.c.name == name)).one()
    return row.revision, row.state


def replace_state(
    connection: Connection, name: str, revision: int, document: Document, why: Event, router: str
) -> None:
    """Write the revision after `revision`. Raises `Conflict` if someone else has."""
    new = {"revision": revision + 1, "state": document}
    current = update(services).where(services.c.name == name, services.c.revision == revision)
    try:
        won = connection.execute(
            current.values(new) if revision else insert(services).values(name=name, **new)
        )
    except IntegrityError:
        raise Conflict.over(name) from None
    if revision and not won.rowcount:
        raise Conflict.over(name)
    facts = {"at": why.at, "kind": why.kind, "version": why.version, "message": why.message}
    facts["actor"] = why.user
    connection.execute(
        insert(history).values(name=name, revision=revision + 1, router=router, **facts)
    )


def changes(connection: Connection, name: str, revisions: range, router: str) -> list[Event]:
    """Why those revisions were made, as `router` should report it."""
    wanted = history.c.revision.between(revisions.start, revisions.stop - 1)
    rows = connection.execute(
        select(history).where(history.c.name == name, wanted).order_by(history.c.revision)
    )
    return [_event(row, router) for row in rows]


def _event(row: Row[Any], router: str) -> Event:
    facts = {"at": row.at, "user": row.actor, "relayed": row.router != router}
    return Event(row.kind, row.message, row.name, row.version, **facts)


def save_tallies(connection: Connection, router: str, by_rollout: Mapping[str, Document]) -> None:
    for rollout, tally in by_rollout.items():
        mine = update(tallies).where(tallies.c.rollout == rollout, tallies.c.router == router)
        if not connection.execute(mine.values(tally=tally)).rowcount:
            connection.execute(insert(tallies).values(rollout=rollout, router=router, tally=tally))


def load_tallies(
    connection: Connection, rollouts: Collection[str], *, except_router: str = ""
) -> dict[str, list[Document]]:
    found = defaultdict(list)
    wanted = select(tallies).where(
        tallies.c.rollout.in_(rollouts), tallies.c.router != except_router
    )
    for row in connection.execute(wanted) if rollouts else ():
        found[row.rollout].append(row.tally)
    return found


def drop_tallies(connection: Connection, rollout: str) -> None:
    connection.execute(delete(tallies).where(tallies.c.rollout == rollout))
