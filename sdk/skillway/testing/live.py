"""Runs services in a real mesh: a router and a process for each, on free loopback ports."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from skillway.admin import Admin
from skillway.errors import SetupError
from skillway.host.loader import locate
from skillway.processes import PYTHON, Nursery
from skillway.runs import Runs
from skillway.service import Service
from skillway.sync_client import Client

START_TIMEOUT = 120.0
_STOP_TIMEOUT = 10.0


class Mesh(Client):
    """A client of a running mesh."""

    def __init__(self, address: str, http_address: str) -> None:
        super().__init__(address, token="", ca="")
        self.http_url = f"http://{http_address}"

    @property
    def admin(self) -> Admin:
        return Admin(self.address, token="", ca="")

    @property
    def runs(self) -> Runs:
        return Runs(self.address, token="", ca="")

    def pids(self, name: str) -> list[int]:
        """The processes that serve `name` now, for a test that kills one."""
        versions = self.admin.describe(name).versions
        instances = (instance for version in versions for instance in version.instances)
        return [instance.report.pid for instance in instances if instance.report.pid]


@contextlib.contextmanager
def mesh(
    *targets: Service[..., Any] | str | Path, log: IO[Any] | None = None, **config: Any
) -> Iterator[Mesh]:
    """Run services, files, folders or a `skillway.yaml`, until the block ends.

    Other keywords are the keys of `skillway.yaml`, as in `mesh(greet, routes={...})`. The mesh
    writes to `log`, by default this process's own output.
    """
    with tempfile.TemporaryDirectory(prefix="skillway-") as scratch, Nursery() as nursery:
        # The developer's own settings must not decide whether a test passes.
        environ = {key: text for key, text in os.environ.items() if not key.startswith("SKILLWAY_")}
        environ["XDG_CONFIG_HOME"] = scratch
        settings = Path(scratch, "skillway", "config.yaml")
        settings.parent.mkdir()
        settings.write_text(
            json.dumps(_with_absolute_paths(config), default=str, ensure_ascii=False)
        )
        command = [*PYTHON, "-m", "skillway_cli", "dev", *map(_path_of, targets), "--testing"]
        ports = ["--port", "0", "--http-port", "0", "--data", scratch]
        dev = nursery.spawn([*command, *ports], env=environ, stdout=log, stderr=log)
        try:
            facts = wait_for_router(dev, Path(scratch))
            with Mesh(facts["address"], facts["http_address"]) as client:
                yield client
        finally:
            dev.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                dev.wait(_STOP_TIMEOUT)


def wait_for_router(process: subprocess.Popen[bytes], data: Path) -> dict[str, Any]:
    """What a router writes to its data folder once it is ready."""
    deadline = time.monotonic() + START_TIMEOUT
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(FileNotFoundError):
            facts: dict[str, Any] = json.loads((data / "router.json").read_text())
            if facts["pid"] == process.pid:
                return facts
        time.sleep(0.01)
    raise SetupError("The mesh did not start. Its output says why.")


def _path_of(target: Service[..., Any] | str | Path) -> str:
    if not isinstance(target, Service):
        return str(target)
    module = sys.modules[target.__module__]
    for name, value in vars(module).items():
        if value is target:
            return f"{module.__file__}:{name}"
    label = target.contract.label
    raise SetupError(f"Another process must import {label}, so define it at the top of a file.")


def _with_absolute_paths(config: dict[str, Any]) -> dict[str, Any]:
    def absolute(target: Service[..., Any] | str | Path) -> str:
        return locate(_path_of(target), Path.cwd())

    services = {
        name: {**entry, "run": run and [*map(absolute, run if isinstance(run, list) else [run])]}
        for name, entry in config.get("services", {}).items()
        for run in [entry.get("run")]
    }
    return {**config, "services": services}
