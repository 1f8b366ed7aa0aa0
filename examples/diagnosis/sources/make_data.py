"""Makes data/manual.pdf, with a page for each paragraph of manual.txt, and data/plant.db."""

import sqlite3
from contextlib import closing
from pathlib import Path

import matplotlib
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

SOURCES = Path(__file__).parent
DATA = SOURCES.with_name("data")


def make_manual(target: Path) -> None:
    matplotlib.rcParams.update({"pdf.use14corefonts": True, "font.weight": "medium"})
    with PdfPages(target, metadata={"CreationDate": None}) as pdf:
        for paragraph in (SOURCES / "manual.txt").read_text().split("\n\n"):
            page = Figure(figsize=(8.3, 5.8))
            page.text(0.1, 0.9, paragraph.strip(), verticalalignment="top", linespacing=2)
            pdf.savefig(page)


def make_database(target: Path) -> None:
    target.unlink(missing_ok=True)
    with closing(sqlite3.connect(target)) as database:
        database.executescript((SOURCES / "plant.sql").read_text())


if __name__ == "__main__":
    make_manual(DATA / "manual.pdf")
    make_database(DATA / "plant.db")
