"""`sql_query`, on SQLite and on a real PostgreSQL."""

import contextlib
import sqlite3

import psycopg
import pytest

from skillway import SetupError, testing
from skillway.errors import Blame
from skillway_skills.sql_query import sql_query
from support import postgres
from support.stage import eventually, failure

PARTS = """
    create table parts (id integer, code text, price real);
    insert into parts values (1, '007', 2.5), (2, '泵', null), (3, '', 4);
"""
NUMBERS = "with recursive n(i) as (select 1 union all select i + 1 from n) select {} from n"


@pytest.fixture(scope="module")
def server():
    with postgres.running() as server:
        with psycopg.connect(server.url("postgres")) as connection:
            # It may write, so that only the skill's transaction stands in the way.
            connection.execute(f"""{PARTS}
                create sequence tickets;
                create role clerk login in role pg_read_all_data, pg_write_all_data;
                create role deputy login in role test;
            """)
        yield server


def url_for(server, user):
    return server.url("postgres").replace("//test:", f"//{user}:")


@pytest.fixture
def on_postgres(server, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", url_for(server, "clerk"))


@pytest.fixture
def on_sqlite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with contextlib.closing(sqlite3.connect("shop #1?.db")) as connection:
        connection.executescript(f"{PARTS} create virtual table notes using fts5(text);")
    monkeypatch.setenv("DATABASE_URL", "sqlite:///shop #1?.db")


@pytest.fixture(params=["on_sqlite", "on_postgres"])
def on_either(request):
    request.getfixturevalue(request.param)


def query(sql, *params, **settings):
    return testing.run(sql_query, {"sql": sql, "params": params}, settings=settings).output


def refusal(*args, **options):
    error = failure(query, *args, **options)
    assert error.blame is Blame.CALLER, error
    return error


def test_rows_come_by_column(on_either):
    assert query("select * from parts where code like '%' order by id desc;") == {
        "columns": ["id", "code", "price"],
        "rows": [
            {"id": 3, "code": "", "price": 4.0},
            {"id": 2, "code": "泵", "price": None},
            {"id": 1, "code": "007", "price": 2.5},
        ],
        "truncated": False,
    }
    assert query("select id from parts where id = 0 -- none")["columns"] == ["id"]


def test_parameters_are_bound_by_number(on_either):
    sql = "select id from parts where code = $2 and id >= $1"

    assert query(sql, 1, "007")["rows"] == [{"id": 1}]
    assert query(sql, 1, "' or ''='")["rows"] == []


def test_a_repeated_column_is_not_lost(on_either):
    assert query("select 1 as a, 2 as a, 3 as a_2")["rows"] == [{"a": 1, "a_3": 2, "a_2": 3}]


def test_nothing_can_be_changed(on_either):
    before = query("select * from parts")

    for sql in (
        "delete from parts returning id",
        "with gone as (delete from parts returning id) select * from gone",
        "drop table parts",
        "create temporary table mine as select 1",
        "select 1; delete from parts",
        "select 1; commit; delete from parts",
        "commit",
    ):
        assert refusal(sql).reason == "QUERY_FAILED"

    assert query("select * from parts") == before


def test_a_mistake_is_explained(on_either):
    assert "cost" in refusal("select cost from parts").message
    assert "$1, $2" in refusal("select * from parts where id = ?", 1).message
    assert "NUL" in refusal("select 1\0 where false").message
    for mistake in ([""], ["select $2", 1], ["select id from parts limit $1", 10**30]):
        assert refusal(*mistake).reason == "QUERY_FAILED"


def test_rows_and_bytes_are_limited(on_either):
    endless = query(NUMBERS.format("i"), max_rows=2)
    assert (endless["rows"], endless["truncated"]) == ([{"i": 1}, {"i": 2}], True)
    assert not query("select * from parts", max_rows=3)["truncated"]
    assert len(query(NUMBERS.format("i"), max_size=21)["rows"]) == 3
    assert refusal("select $1 || 'x'", "x" * 100, max_size=100).reason == "TOO_LARGE"


def test_time_is_limited(on_either):
    assert refusal(NUMBERS.format("count(*)"), timeout="100ms").reason == "TIMED_OUT"


def test_sqlite_reaches_no_other_file_and_keeps_its_settings(on_sqlite, tmp_path):
    for sql in ("attach 'new.db' as new", "vacuum into 'new.db'", "pragma query_only = off"):
        assert "authoriz" in refusal(sql).message

    assert [file.name for file in tmp_path.iterdir()] == ["shop #1?.db"]
    assert "too big" in refusal("select zeroblob(1e9)").message


def test_sqlite_shows_its_schema_and_searches_text(on_sqlite):
    assert len(query("pragma table_info(parts)", file="shop #1?.db")["rows"]) == 3
    assert query("select * from notes where notes match 'pump'")["rows"] == []
    assert query("select x'00ff' a, 1e999 b")["rows"] == [{"a": "\\x00ff", "b": "Infinity"}]


def test_postgres_takes_only_a_query_that_changes_nothing(on_postgres):
    for sql in (
        "set transaction read write",
        "select set_config('transaction_read_only', 'off', false)",
        "select nextval('tickets')",
        "select * into mine from parts",
        "select * from parts for update",
        "copy parts to stdout",
        "do $$ begin delete from parts; end $$",
        "select pg_read_file('PG_VERSION')",
        "select pg_terminate_backend(pg_backend_pid())",
    ):
        assert refusal(sql).reason == "QUERY_FAILED"


def test_postgres_values_arrive_whole(on_postgres):
    cells = {
        "false": False,
        "2.50": 2.5,
        "sum(9::int8)": 9,
        "12345678901234567890.12": "12345678901234567890.12",
        "'nan'::float8": "NaN",
        "'infinity'::date": "infinity",
        "date '2026-03-01'": "2026-03-01",
        "'[1]'::jsonb": "[1]",
        "'\\x00ff'::bytea": "\\x00ff",
    }

    (row,) = query(f"select {', '.join(cells)}")["rows"]

    assert list(row.values()) == list(cells.values())


def test_postgres_stops_a_query_that_is_given_up(server, on_postgres):
    sql = "select set_config('statement_timeout', '0', false), pg_sleep(1000)"

    assert refusal(sql, timeout="200ms").reason == "TIMED_OUT"

    with psycopg.connect(server.url("postgres"), autocommit=True) as connection:
        sessions = "select from pg_stat_activity where usename = 'clerk'"
        eventually(lambda: connection.execute(sessions).rowcount == 0)


@pytest.mark.parametrize("user", ["test", "deputy"])
def test_a_superuser_is_refused_at_the_start(server, monkeypatch, user):
    monkeypatch.setenv("DATABASE_URL", url_for(server, user))

    with pytest.raises(SetupError, match=r"rights of 'test'.*CREATE ROLE"):
        query("select 1")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "set DATABASE_URL"),
        ("mysql://me:hunter22@db", "postgresql:// or sqlite:///"),
        ("postgresql://me:hunter22%zz@db", "malformed"),
        ("sqlite:///absent.db", "absent.db is missing"),
    ],
)
def test_a_bad_url_stops_the_start_and_stays_secret(tmp_path, monkeypatch, url, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATABASE_URL", url)

    with pytest.raises(SetupError, match=cause) as raised:
        query("select 1")

    assert "hunter22" not in str(raised.value)
    assert list(tmp_path.iterdir()) == []
