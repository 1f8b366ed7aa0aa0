"""What was stored opens again. Each release's format has a dump under `stored/`."""

import contextlib
import sqlite3
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from skillway import SetupError
from skillway_router.store import tables
from skillway_router.store.opening import FILE_NAME, open_store
from support.rollouts import phase


def execute(file, script):
    with contextlib.closing(sqlite3.connect(file)) as connection:
        connection.executescript(script)


@pytest.mark.parametrize(
    "dump", sorted(Path(__file__).with_name("stored").glob("*.sql")), ids=lambda p: p.stem
)
def test_a_store_from_each_format_opens_whole(stage, dump):
    stage.start()
    stage.router.kill()
    for file in stage.router.home.glob(f"{FILE_NAME}*"):
        file.unlink()
    execute(stage.router.home / FILE_NAME, dump.read_text())

    stage.router.start()
    status = stage.router.admin.status("greet")

    assert (status.stable, status.candidate, phase(status)) == ("2.0.0", "4.0.0", "PAUSED")
    assert sum(each.calls for each in status.versions) == 200
    assert status.evidence[2].value > 1
    assert list(status.warnings) == ["1.0.0 is disabled"]
    assert "greet 3.0.0 rolled back: aborted by an operator" in [
        each.message for each in status.history
    ]


async def test_the_migrations_make_the_tables_that_the_code_uses(tmp_path):
    def differences(connection):
        context = MigrationContext.configure(connection, opts={"version_table": "skillway_schema"})
        return compare_metadata(context, tables.metadata)

    with contextlib.closing(open_store(None, tmp_path)) as database:
        assert await database.run(differences) == []


def test_a_newer_or_damaged_store_is_refused_and_left_alone(tmp_path):
    file = tmp_path / FILE_NAME
    open_store(None, tmp_path).close()
    execute(file, "update skillway_schema set version_num = '9999'")
    with pytest.raises(SetupError, match="from a newer Skillway"):
        open_store(None, tmp_path)

    file.write_text("Not a database, but somebody's notes. " * 100)
    with pytest.raises(SetupError, match="does not open: file is not a database"):
        open_store(None, tmp_path)
    assert file.read_text().startswith("Not a database")
