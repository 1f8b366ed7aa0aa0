"""Keeps the journal within its age and size. An unfinished run is never removed."""

import asyncio
import contextlib
import functools
import time

from skillway.database import Database
from skillway.errors import StoreUnavailable
from skillway_router.config.live import LiveConfig
from skillway_router.config.model import JournalPolicy
from skillway_router.journal.writer import Writer
from skillway_router.store import runs

INTERVAL = 60.0
_LOOK_EVERY = 0.25


async def keep_trimmed(database: Database, live: LiveConfig, writer: Writer) -> None:
    trimmed_at, written = 0.0, 0
    while True:
        policy, now = live.config.journal, time.time()
        is_filling = writer.bytes_written - written > policy.max_size / 20
        if is_filling or now - trimmed_at > min(INTERVAL, policy.keep_for):
            trimmed_at, written = now, writer.bytes_written
            with contextlib.suppress(StoreUnavailable):  # The writer reports it.
                await trim(database, policy, now)
        await asyncio.sleep(_LOOK_EVERY)


async def trim(database: Database, policy: JournalPolicy, now: float) -> None:
    """Durable runs keep half the room, or a flood of others would wipe out their keys."""
    durable, others = [
        await database.read(functools.partial(runs.total_size, durable=it)) for it in (True, False)
    ]
    excess, cutoff = durable + others - policy.max_size, now - policy.keep_for
    share = max(0, min(excess, durable - policy.max_size // 2))
    await _remove(database, True, share, cutoff)
    await _remove(database, False, excess - share, cutoff)
    await database.run(functools.partial(runs.drop_leases, before=now - policy.lease))


async def _remove(database: Database, durable: bool, excess: int, cutoff: float) -> None:
    """In short transactions, between which runs are written."""
    batch = functools.partial(runs.first_to_end, durable=durable)
    while True:
        doomed = []
        for run_id, ended_at, size in await database.read(batch):
            if excess > 0 or ended_at < cutoff:
                doomed.append(run_id)
                excess -= size
        if not doomed:
            return
        await database.run(functools.partial(runs.remove, ids=doomed))
