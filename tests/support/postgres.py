"""A real PostgreSQL server on loopback."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil
import psycopg
import pytest

from skillway.processes import Nursery
from support.stage import eventually, free_port

PASSWORD = "open-sesame"


def _find_programs():
    on_path = shutil.which("initdb")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    return Path(on_path).resolve().parent if on_path else next(reversed(debian), None)


class Postgres:
    def __init__(self, folder, nursery, programs):
        self._nursery, self._programs, self._data = nursery, programs, folder / "data"
        self._port = free_port()
        self._names = itertools.count()
        self._folder, self._as_user = folder, []
        if os.geteuid() == 0:  # Which it refuses to run as.
            shutil.chown(folder, "nobody")
            # Not Popen's `user`, which forks: gRPC's fork handlers can crash the child.
            self._as_user = ["setpriv", "--reuid=nobody"]
        command = [programs / "initdb", "--no-sync", "-A", "trust", "-U", "test", self._data]
        subprocess.run([*self._as_user, *command], check=True, capture_output=True, cwd=folder)
        self.start()

    def url(self, database):
        return f"postgresql://test:{PASSWORD}@127.0.0.1:{self._port}/{database}"

    def new_database(self):
        name = f"test{next(self._names)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"create database {name}")
        return self.url(name)

    def start(self):
        place = ["-D", self._data, "-h", "127.0.0.1", "-p", str(self._port), "-k", ""]
        self._server = self._nursery.spawn(
            [*self._as_user, self._programs / "postgres", *place, "-F"],
            stderr=subprocess.DEVNULL,
            cwd=self._folder,
        )
        eventually(self._answers)

    def stop(self):
        """Without a checkpoint, as in a crash."""
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait()

    @contextlib.contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def frozen(self):
        server = psutil.Process(self._server.pid)
        server.suspend()
        family = [server, *server.children()]
        try:
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.resume()

    def _answers(self):
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres")):
            return True
        return False


@contextlib.contextmanager
def running():
    if not (programs := _find_programs()):
        pytest.skip("PostgreSQL's initdb is not installed")
    with tempfile.TemporaryDirectory() as folder, Nursery() as nursery:
        server = Postgres(Path(folder), nursery, programs)
        yield server
        server.stop()
