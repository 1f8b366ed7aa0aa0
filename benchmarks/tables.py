"""The file and table skills through a mesh: on a 10 MB CSV, and as their input grows tenfold."""

import csv
import json
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.report import Row, print_markdown
from skillway import Client, testing
from skillway_skills.reports.spreadsheet import bare_table

SKILLS = ["read_file", "write_file", "restore_files", "read_table", "table_stats", "write_report"]
COLUMNS = ["order", "date", "region", "product", "units", "price", "amount"]
ROWS_IN_A_MEGABYTE = 19_700
QUESTION = {"values": ["amount"], "group_by": ["region"], "date": "date"}
MOST_GROWTH = 15  # Tenfold, with room for caches and a noisy machine.


def sales(count: int) -> Iterator[list[Any]]:
    """The header, and then `count` rows."""
    yield COLUMNS
    draw = random.Random(1)
    for number in range(count):
        day = date(2024, 1, 1) + timedelta(number % 700)
        region = draw.choice(["North", "South", "East", "West"])
        product = draw.choice(["Green tea", "Coffee, ground", "Milk", "Sugar"])
        units, price = draw.randint(1, 50), draw.randint(100, 9999) / 100
        yield [f"{number:07}", str(day), region, product, units, price, round(units * price, 2)]


def save_csv(path: Path, count: int, *, messy: bool = False) -> str:
    with path.open("w", newline="", encoding="utf-8") as file:
        if messy:
            file.write("\ufeffSales, all regions\r\n\r\n")
        rows = sales(count)
        csv.writer(file, delimiter=";" if messy else ",").writerows(
            ([str(cell).replace(".", ",") for cell in row] for row in rows) if messy else rows
        )
    return path.name


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_of(trial: Callable[[], float], rounds: int) -> float:
    return statistics.median([trial() for _ in range(rounds + 1)][1:])  # The first warms up.


def against_the_standard_library(mesh: Client, root: Path, rounds: int) -> Iterator[Row]:
    name = save_csv(root / "sales.csv", count := 10 * ROWS_IN_A_MEGABYTE)

    def ours() -> None:
        assert len(mesh.call("read_table", {"path": name})["rows"]) == count

    def theirs(reader: Callable[[Any], Any]) -> None:
        with (root / name).open(newline="") as file:
            json.dumps(list(reader(file)))

    for label, reader in (("csv.reader", csv.reader), ("csv.DictReader", csv.DictReader)):
        pairs = [(seconds(ours), seconds(partial(theirs, reader))) for _ in range(rounds + 1)][1:]
        mine, other = map(statistics.median, zip(*pairs, strict=True))
        ratios = sorted(one / two for one, two in pairs)
        ratio = statistics.median(ratios)
        yield Row(
            f"read_table, all of a 10 MB CSV, against `{label}` and `json`",
            f"{mine * 1e3:.0f} ms",
            f"{other * 1e3:.0f} ms",
            f"{ratio:.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})",
            "at most 2x",
            ratio <= 2,
        )


def trials(mesh: Client, root: Path, scale: int) -> Iterator[tuple[str, Callable[[], float]]]:
    """Each skill's trial, on the small input at scale 1 and on the large one at 10."""

    def timed(skill: str, **input: Any) -> Callable[[], float]:
        return partial(seconds, partial(mesh.call, skill, input))

    def write(*, then_restore: bool) -> float:
        (root / "copy.csv").write_text(text.lower())
        start = time.perf_counter()
        run_id = mesh.call("write_file", {"path": "copy.csv", "content": text})["run_id"]
        took = time.perf_counter() - start
        return timed("restore_files", run_id=run_id)() if then_restore else took

    def report(suffix: str, count: int) -> Callable[[], float]:
        table = {"columns": COLUMNS, "rows": rows[:count]}
        sections = [{"heading": "Orders", "table": table}]
        return timed("write_report", path=f"report.{suffix}", title="Sales", sections=sections)

    name = save_csv(root / f"{scale}.csv", scale * ROWS_IN_A_MEGABYTE)
    text, rows = (root / name).read_text(), list(islice(sales(2000 * scale), 1, None))
    (root / f"{scale}.xlsx").write_bytes(bare_table([COLUMNS, *rows]))
    yield "read_file, 1 MB", timed("read_file", path=name, limit=200_000 * scale)
    yield "write_file, over 1 MB", partial(write, then_restore=False)
    yield "restore_files, 1 MB", partial(write, then_restore=True)
    yield "read_table, 1 MB of CSV", timed("read_table", path=name)
    yield "read_table, 2,000 rows of xlsx", timed("read_table", path=f"{scale}.xlsx")
    yield "table_stats, 1 MB of CSV", timed("table_stats", path=name, **QUESTION)
    yield "table_stats, 2,000 `rows`", timed("table_stats", rows=rows, columns=COLUMNS, **QUESTION)
    for suffix, count in {"md": 2000, "html": 2000, "xlsx": 2000, "pptx": 100}.items():
        yield f"write_report, {count:,} rows as {suffix}", report(suffix, count * scale)


def growth(mesh: Client, root: Path, rounds: int) -> Iterator[Row]:
    for (name, small), (_, large) in zip(
        trials(mesh, root, 1), trials(mesh, root, 10), strict=True
    ):
        before, after = median_of(small, rounds), median_of(large, rounds)
        yield Row(
            f"{name} as the baseline, and ten times that",
            f"{after * 1e3:.0f} ms",
            f"{before * 1e3:.0f} ms",
            f"{after / before:.1f}x",
            f"at most {MOST_GROWTH}x",
            after / before <= MOST_GROWTH,
        )


def measure(rounds: int = 5) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        services = {
            name: {"run": f"skillway_skills.{name}", "settings": {"root": folder}}
            for name in SKILLS
        }
        with testing.mesh(services=services, log_level="warning") as mesh:
            return [
                *against_the_standard_library(mesh, Path(folder), rounds),
                *growth(mesh, Path(folder), rounds),
            ]


if __name__ == "__main__":
    print_markdown(measure())
