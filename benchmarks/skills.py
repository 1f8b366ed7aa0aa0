"""The web, SQL, text and document skills, each on a small input and one ten times as large."""

import contextlib
import json
import math
import random
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from tests.support.pdfs import pdf

from benchmarks.report import Row
from skillway import testing

_SCALES = (1, 10)
_MOST_GROWTH = 15  # Ten, and room for noise and for caches that the large input outgrows.
_ROUNDS = 5
_VOCABULARY = [f"word{number}" for number in range(5000)]


@dataclass(frozen=True)
class Case:
    skill: str
    job: str
    input: Callable[[int], dict[str, Any]]
    is_whole: Callable[[dict[str, Any], int], bool]  # Whether an output shows the job done.
    settings: dict[str, Any] = field(default_factory=dict)
    before_each: Callable[[int], object] = lambda scale: None


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch, _serving(scratch) as site:
        for scale in _SCALES:
            _write_inputs(Path(scratch, str(scale)), scale)
        return [_timed(case, Path(scratch)) for case in _cases(Path(scratch), site)]


def _cases(scratch: Path, site: str) -> list[Case]:
    web = {"allow": ["127.0.0.1"], "max_size": "2MiB"}
    record = {"id": 1, "name": "pump", "tags": ["a", "b"], "sold": True}

    def touch_documents(scale: int) -> None:
        for file in scratch.glob(f"{scale}/docs/*"):
            file.touch()

    def search(job: str, **options: Any) -> Case:
        return Case(
            "kb_search",
            job,
            lambda n: {"query": "word1 word22 word333 水泵"},
            lambda output, n: len(output["results"]) == 5 and not output["skipped"],
            {"root": "{folder}/docs"},
            **options,
        )

    return [
        Case(
            "http_request",
            "a body of 130 KB",
            lambda n: {"url": f"{site}/{n}/page.html"},
            lambda output, n: output["body"].count("<h2>") == 150 * n,
            web,
        ),
        Case(
            "web_fetch",
            "a page of 130 KB",
            lambda n: {"url": f"{site}/{n}/page.html"},
            lambda output, n: output["text"].count("## ") == 150 * n,
            web,
        ),
        Case(
            "sql_query",
            "2,000 rows of SQLite",
            lambda n: {"sql": "select * from parts"},
            lambda output, n: len(output["rows"]) == 2000 * n,
            {"file": "{folder}/parts.db", "max_rows": 20_000, "max_size": "2MiB"},
        ),
        Case(
            "render_markdown",
            "90 KB",
            lambda n: {"text": "".join(f"## A\n\n- *b* {_prose(i)}\n\n" for i in range(100 * n))},
            lambda output, n: output["html"].count("<h2>") == 100 * n,
        ),
        Case(
            "parse_json",
            "120 KB, valid",
            lambda n: {"text": json.dumps([record] * 2000 * n)},
            lambda output, n: output["value"] == [record] * 2000 * n,
        ),
        Case(
            "parse_json",
            "120 KB, to repair",
            lambda n: {"text": repr([record] * 2000 * n)},
            lambda output, n: output["value"] == [record] * 2000 * n,
        ),
        Case(
            "read_pdf",
            "50 pages",
            lambda n: {"path": "manual.pdf"},
            lambda output, n: len(output["pages"]) == 50 * n,
            {"root": "{folder}", "max_size": "2MiB"},
        ),
        Case(
            "code_search",
            "200 files of 9 KB",
            lambda n: {"query": r"^## \w+ 7$", "regex": True, "max_matches": 1000, "path": "docs"},
            lambda output, n: len(output["matches"]) == 1 and not output["truncated"],
            {"root": "{folder}"},
        ),
        search("200 files of 9 KB"),
        search("the same, all changed", before_each=touch_documents),
    ]


def _timed(case: Case, scratch: Path) -> Row:
    def entry(scale: int) -> dict[str, Any]:
        settings = json.dumps(case.settings).replace("{folder}", f"{scratch}/{scale}")
        return {"run": f"skillway_skills.{case.skill}", "settings": json.loads(settings)}

    services = {f"times{scale}": entry(scale) for scale in _SCALES}
    best = dict.fromkeys(_SCALES, math.inf)
    with testing.mesh(services=services, log_level="warning") as mesh:
        inputs = {scale: case.input(scale) for scale in _SCALES}
        for scale in _SCALES * _ROUNDS:  # In turns, so that a busy spell slows both.
            case.before_each(scale)
            began = time.perf_counter()
            output = mesh.call(f"times{scale}", inputs[scale])
            best[scale] = min(best[scale], time.perf_counter() - began)
            if not case.is_whole(output, scale):
                raise SystemExit(f"A wrong answer from {case.skill}: {str(output)[:300]}")
    small, large = best.values()
    return Row(
        f"`{case.skill}`, {case.job}, then ten times that",
        f"{small * 1000:,.0f} ms, then {large * 1000:,.0f} ms",
        ratio=f"{large / small:.1f}x",
        target=f"at most {_MOST_GROWTH}x",
        met=large / small <= _MOST_GROWTH,
    )


def _prose(seed: int) -> str:
    return " ".join(random.Random(seed).choices(_VOCABULARY, k=93)) + " 水泵漏水时请更换密封圈。"


def _write_inputs(folder: Path, scale: int) -> None:
    (folder / "docs").mkdir(parents=True)
    for number in range(200 * scale):
        sections = (f"## Part {n}\n\n{_prose(n)}\n\n" for n in range(10 * number, 10 * number + 10))
        (folder / f"docs/{number}.md").write_text("".join(sections), "utf-8")
    page = "".join(f"<h2>Part</h2><p><a href=a>{_prose(n)}</a></p>" for n in range(150 * scale))
    (folder / "page.html").write_text(f"<main>{page}</main>", "utf-8")
    lines = "\n".join(" ".join(_VOCABULARY[n : n + 8]) for n in range(50))
    (folder / "manual.pdf").write_bytes(pdf(*[lines] * 50 * scale))
    with contextlib.closing(sqlite3.connect(folder / "parts.db")) as database, database:
        database.execute("create table parts (id, name, price)")
        rows = ((n, f"part {n}", n / 4) for n in range(2000 * scale))
        database.executemany("insert into parts values (?, ?, ?)", rows)


class _QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextlib.contextmanager
def _serving(folder: str) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietFiles, directory=folder)) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
