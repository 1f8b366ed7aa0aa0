"""The sales report application on a messy 10 MB CSV, with default settings and no model."""

import shutil
import statistics
import tempfile
from pathlib import Path

from benchmarks.report import Row, print_markdown
from benchmarks.tables import ROWS_IN_A_MEGABYTE, save_csv, seconds
from skillway import testing

APPLICATION = Path(__file__).parents[1] / "examples/sales_report"
TARGET_SECONDS = 2


def measure(rounds: int = 7) -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(shutil.copytree(APPLICATION, Path(scratch, "project")))
        name = save_csv(project / "data/large.csv", 10 * ROWS_IN_A_MEGABYTE, messy=True)
        with testing.mesh(project, log_level="warning") as mesh:
            mesh.admin.disable("model")

            def report() -> None:
                assert "slides" in mesh.call("sales_report", {"path": name})

            first, *later = (seconds(report) for _ in range(1 + rounds))
    return [
        Row(
            f"The sales report workflow on a messy 10 MB CSV, {which}",
            f"{took * 1e3:.0f} ms",
            target=f"under {TARGET_SECONDS} s",
            met=took < TARGET_SECONDS,
        )
        for which, took in (("first call", first), ("median of the rest", statistics.median(later)))
    ]


if __name__ == "__main__":
    print_markdown(measure())
