"""The `memory` skill's storage, on both databases."""

import contextlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from skillway import testing
from skillway_skills import memory as module
from skillway_skills.conversations import tables
from support import postgres
from support.stage import failure


@pytest.fixture(scope="module")
def server():
    with postgres.running() as server:
        yield server


@pytest.fixture(params=["SQLite", "PostgreSQL"])
def settings(request, tmp_path, monkeypatch):
    if request.param == "PostgreSQL":
        monkeypatch.setenv("MEMORY_URL", request.getfixturevalue("server").new_database())
    return {"path": tmp_path / "memory.db", "ttl": "1h"}


def ask(settings, action, user="", **input):
    """Each call is a process's whole life, so each also shows that a restart loses nothing."""
    input = {"action": action, "conversation": "c\0", **input}
    return testing.run(module.memory, input, settings=settings, user=user).output


def turns(settings, **input):
    return [each["value"] for each in ask(settings, "load", **input)["turns"]]


def test_turns_that_arrive_at_once_are_all_kept_and_a_repeat_replaces_its_own(settings):
    ask(settings, "append", key="first", value="draft")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: ask(settings, "append", key=f"k{n}", value=n), range(4)))
    ask(settings, "append", key="first", value="final \0")

    first, *others = turns(settings)
    assert (first, sorted(others)) == ("final \0", [0, 1, 2, 3])
    assert turns(settings, key="first") == others
    assert turns(settings, max_bytes=2) == others[-2:]
    assert turns(settings, user="bob") == []


def test_a_summary_stands_for_the_turns_that_it_covers_and_never_goes_back(settings):
    for number in (1, 2, 3):
        ask(settings, "append", key=f"k{number}", value=number)

    ask(settings, "summarise", value="one and two", through=2)
    ask(settings, "summarise", value="one", through=1)

    assert (ask(settings, "load")["summary"], turns(settings)) == ("one and two", [3])


async def test_a_conversation_expires_after_its_last_write(settings, monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(module, "clock", lambda: now[0])
    ask(settings, "keep", key="result", value={"rows": [1]})
    now[0] += 3000
    ask(settings, "append", key="a", value="old")
    now[0] += 3000
    assert ask(settings, "fetch", key="result")["value"] == {"rows": [1]}

    now[0] += 601

    assert (turns(settings), ask(settings, "fetch", key="result")["value"]) == ([], None)
    ask(settings, "append", key="b", value="new")
    assert turns(settings) == ["new"]
    now[0] += 3601
    state = module.open_database(module.Settings(**settings))
    with contextlib.closing(state.database) as database:
        await module.sweep(state)
        assert await database.run(lambda store: store.execute(tables.entries.select()).all()) == []
        options = {"version_table": "skillway_memory_schema"}
        assert not await database.run(
            lambda store: compare_metadata(
                MigrationContext.configure(store, opts=options), tables.metadata
            )
        )


def test_a_user_can_forget_but_not_forge_a_conversation_with_an_agent(tmp_path):
    settings = {"path": tmp_path / "memory.db"}
    ask(settings, "append", key="a", value=1)

    ask(settings, "forget")

    assert turns(settings) == []
    assert failure(ask, settings, "append", agent="editor", value=[]).reason == "PERMISSION_DENIED"


@pytest.mark.parametrize(
    "dump", sorted(Path(__file__).with_name("stored").glob("*.sql")), ids=lambda p: p.stem
)
def test_a_memory_from_each_format_opens_whole(tmp_path, dump, monkeypatch):
    monkeypatch.setattr(module, "clock", lambda: 1000.0)
    with contextlib.closing(sqlite3.connect(file := tmp_path / "memory.db")) as connection:
        connection.executescript(dump.read_text())

    assert turns({"path": file}) == [[{"role": "user", "content": "Hello."}]]
