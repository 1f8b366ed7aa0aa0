"""Keeps agents' conversations, in SQLite or PostgreSQL."""

import hashlib
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, Field
from pydantic_core import to_json

from skillway import Context, Effects, SkillError, skill
from skillway.durations import Duration
from skillway.errors import StoreUnavailable
from skillway.usage import BOOKKEEPING

if TYPE_CHECKING:
    from skillway.database import Database

URL_VARIABLE = "MEMORY_URL"
MAX_LOAD_BYTES = 8 * 2**20
_SWEEP_INTERVAL = 60.0

clock = time.time


class Settings(BaseModel):
    path: Path = Path(".skillway/memory.db")
    ttl: Duration = 30 * 86400.0


class Turn(BaseModel):
    number: int
    value: Any


class Recollection(BaseModel):
    """What was asked for.

    Attributes:
        turns: For `load`: those after the summary, oldest first.
        value: For `fetch`: null if nothing is kept under the key.
    """

    turns: list[Turn] = []
    summary: str = ""
    value: Any = None


@dataclass
class State:
    database: "Database"
    sweep_at: float = 0.0


@skill(version="1.0.0", effects=Effects.IDEMPOTENT, tags=[BOOKKEEPING], settings=Settings)
async def memory(
    ctx: Context,
    action: Literal["load", "append", "summarise", "keep", "fetch", "forget"],
    conversation: Annotated[str, Field(min_length=1, max_length=1024)],
    key: Annotated[str, Field(pattern="^[A-Za-z0-9@_-]{0,64}$")] = "",
    value: Any = None,
    through: Annotated[int, Field(ge=0, lt=2**31)] = 0,
    max_bytes: Annotated[int, Field(ge=1)] | None = None,
    agent: str | None = None,
) -> Recollection:
    """Read or write a conversation. Each calling agent and verified user has its own.

    Args:
        action: `append` a turn, `load` the newest, or `summarise` those `through` a number;
            `keep` or `fetch` a value beside them; or `forget` it all.
        key: Names a turn or a value, so that a repeated write replaces it. `load` omits that turn.
        max_bytes: For `load`: leave out older turns past this.
        agent: For a user's own call from outside, to `load` or `forget` one with that agent.
    """
    from skillway_skills.conversations.records import Conversation

    if agent and (ctx.caller or action not in ("load", "forget")):
        raise SkillError("PERMISSION_DENIED", "`agent` is only for a user's own load or forget.")
    if action == "summarise" and not isinstance(value, str):
        raise SkillError("INVALID_ARGUMENT", "A summary's value must be text.")
    owner = to_json([agent or ctx.caller, ctx.user, conversation])
    now = clock()
    it = Conversation(hashlib.sha256(owner).hexdigest(), now, now + ctx.settings.ttl)
    most = min(max_bytes or MAX_LOAD_BYTES, MAX_LOAD_BYTES)
    transactions = {
        "load": lambda store: it.load(store, key, most),
        "append": lambda store: it.append(store, key or ctx.idempotency_key, value),
        "summarise": lambda store: it.summarise(store, value, through),
        "keep": lambda store: it.keep(store, key, value),
        "fetch": lambda store: it.fetch(store, key),
        "forget": it.forget,
    }
    try:
        return Recollection(**await ctx.state.database.run(transactions[action]) or {})
    except StoreUnavailable as error:
        raise SkillError("UNAVAILABLE", f"The memory's database fails: {error}.") from None


@memory.on_start
def open_database(settings: Settings) -> State:
    from skillway.database import Database, Store, prepare_data_folder

    migrations = Path(__file__).with_name("conversations") / "migrations"
    if not (url := os.environ.get(URL_VARIABLE)):
        prepare_data_folder(settings.path.parent, "the setting `path`")
    return State(
        Database(Store(migrations, URL_VARIABLE, "the setting `path`"), url, settings.path)
    )


@memory.health_check
async def sweep(state: State) -> None:
    """What has expired is never served, and is deleted within a minute."""
    from skillway_skills.conversations.records import delete_expired

    if (now := clock()) >= state.sweep_at:
        await state.database.run(lambda store: delete_expired(store, now))
        state.sweep_at = now + _SWEEP_INTERVAL


@memory.on_stop
def close_database(state: State) -> None:
    state.database.close()
