"""A full-text index of a folder's documents, in memory, ranked by SQLite's BM25."""

import contextlib
import sqlite3
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from skillway import SkillwayError
from skillway_skills.files.root import label
from skillway_skills.search.folder import Folder
from skillway_skills.search.passages import SUFFIXES, read_passages
from skillway_skills.search.terms import query_terms, spaced

_SCHEMA = """
    create virtual table passages using fts5(
        title, body, path unindexed, line unindexed, page unindexed, heading unindexed,
        text unindexed, tokenize = 'porter unicode61')
"""
_INSERT = """
    insert into passages (rowid, title, body, path, line, page, heading, text)
    values (?, ?, ?, ?, ?, ?, ?, ?)
"""
_SEARCH = """
    select path, line, page, heading, text, -rank as score from passages
    where passages match ? and rank match 'bm25(2, 1)' order by rank limit ?
"""

Stamp = tuple[int, ...]


@dataclass(frozen=True)
class _Document:
    stamp: Stamp
    rows: range = range(0)
    problem: str = ""


class Index:
    """Safe to share between threads."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._documents: dict[str, _Document] = {}
        self._next_row = 0
        self._lock = threading.Lock()
        self._store = sqlite3.connect(":memory:", check_same_thread=False)
        self._store.row_factory = sqlite3.Row
        self._store.execute(_SCHEMA)

    def refresh(self, has_time: Callable[[], bool]) -> list[str]:
        """Read what has changed, while there is time. Returns why any documents are missing."""
        with self._lock, self._store:
            stamps = dict(self._stamps())
            for name, document in list(self._documents.items()):
                if stamps.get(name) != document.stamp:
                    self._forget(name)
            for name, stamp in stamps.items():
                if name not in self._documents and has_time():
                    self._documents[name] = self._read(name, stamp)
            waiting = [
                f"{label(name)} is not indexed yet. Search again."
                for name in stamps
                if name not in self._documents
            ]
            return waiting + [each.problem for each in self._documents.values() if each.problem]

    def search(self, query: str, count: int) -> list[dict[str, Any]]:
        # Quoted, so that no word of the query is taken for an operator.
        any_term = " OR ".join(f'"{term}"' for term in query_terms(query)) or '""'
        with self._lock:
            return [dict(row) for row in self._store.execute(_SEARCH, (any_term, count))]

    def close(self) -> None:
        with self._lock:
            self._store.close()

    def _stamps(self) -> Iterator[tuple[str, Stamp]]:
        # This runs before every search, and pathlib's methods would take most of its time.
        prefix = str(self._folder.root).rstrip("/") + "/"
        for file in self._folder.walk():
            name = str(file).removeprefix(prefix)
            if name.lower().endswith(SUFFIXES):
                with contextlib.suppress(OSError):
                    status = file.stat()
                    # Unlike the time of modification, that of change cannot be set back.
                    yield name, (status.st_ino, status.st_size, status.st_ctime_ns)

    def _read(self, name: str, stamp: Stamp) -> _Document:
        try:
            passages = read_passages(self._folder, name, self._folder.timeout)
        except SkillwayError as error:
            named = label(name) in str(error)
            return _Document(stamp, problem=str(error) if named else f"{label(name)}: {error}")
        rows = range(self._next_row, self._next_row + len(passages))
        self._next_row = rows.stop
        stem = name.rpartition(".")[0]
        for row, passage in zip(rows, passages, strict=True):
            terms = spaced(f"{stem} {passage.heading}"), spaced(passage.text)
            source = name, passage.line, passage.page, passage.heading, passage.text
            self._store.execute(_INSERT, (row, *terms, *source))
        return _Document(stamp, rows)

    def _forget(self, name: str) -> None:
        rows = self._documents.pop(name).rows
        self._store.execute(
            "delete from passages where rowid >= ? and rowid < ?", (rows.start, rows.stop)
        )
