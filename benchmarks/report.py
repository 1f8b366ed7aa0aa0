"""The table that a benchmark prints."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    measure: str
    skillway: str
    baseline: str = ""
    ratio: str = ""
    target: str = ""
    met: bool = True


def print_markdown(rows: Iterable[Row]) -> None:
    print("| Measure | Skillway | Baseline | Ratio | Target |\n| --- | --- | --- | --- | --- |")
    for row in rows:
        target = row.target if row.met else f"{row.target}: **missed**"
        print(f"| {row.measure} | {row.skillway} | {row.baseline} | {row.ratio} | {target} |")
