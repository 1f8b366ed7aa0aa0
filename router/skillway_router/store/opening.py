"""Where the router's store is."""

from pathlib import Path

from skillway.database import Database, Store

FILE_NAME = "skillway.db"
_STORE = Store(Path(__file__).with_name("migrations"), "`store`", "--data")


def open_store(url: str | None, data_folder: Path) -> Database:
    """Raises `SetupError`: a router that cannot read what was rolled back must not guess."""
    return Database(_STORE, url, data_folder / FILE_NAME)
