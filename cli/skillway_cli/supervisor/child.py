"""What runs inside a service's process. The supervisor itself never imports an author's code.

Run as a module, it reads one job from the socket whose number is its argument, and answers there.
"""

import contextlib
import json
import os
import socket
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import structlog
from google.protobuf.json_format import MessageToDict

from skillway import logs, secrets
from skillway.config import service_files
from skillway.errors import SetupError
from skillway.host import loader
from skillway.host.runner import Runner
from skillway.host.server import Placement, serve_until_stopped
from skillway.host.settings import check_settings, secret_settings
from skillway.processes import tune_collector
from skillway.service import Service

log = structlog.get_logger()


def select(
    target: str, name: str | None, *, runs_here: bool = True
) -> dict[str, Service[..., Any]]:
    """The services that an entry called `name` runs: its only one, or else those of that name."""
    secrets.remember(os.environ)
    if service_files.is_yaml(loader.split_target(target)[0]):
        from skillway_agents.definitions import load_definitions

        found = load_definitions(target)
    else:
        found = loader.load_services(target, runs_here=runs_here)
    names = sorted({service.contract.name for service in found.values()})
    if name is None or len(names) < 2:
        return found
    if name not in names:
        raise _pick_one(target, names)
    return {key: service for key, service in found.items() if service.contract.name == name}


def _pick_one(target: str, names: list[str]) -> SetupError:
    source = loader.split_target(target)[0]
    return SetupError(f"{target} has {', '.join(names)}. Pick one, as in {source}:{names[0]}.")


def no_service(target: str) -> str:
    return f"{target} defines no service. Decorate a function with @skill or @agent."


def serve(
    target: str,
    name: str | None,
    settings: Mapping[str, Any],
    placement: Placement,
    log_level: str,
    on_ready: Callable[[str], None] | None = None,
) -> None:
    found = select(target, name)
    if len(found) != 1:
        raise _pick_one(target, sorted(found)) if found else SetupError(no_service(target))
    runner = Runner(found.popitem()[1], settings, name)
    logs.configure(runner.contract.name, log_level)
    tune_collector()

    def announce(address: str) -> None:
        log.info(f"{runner.contract.label} is serving", address=address)

    serve_until_stopped(runner, placement, on_ready or announce)


def inspect(
    target: str, name: str | None, settings: Mapping[str, Any], *, check: bool, runs_here: bool
) -> dict[str, Any]:
    contracts = {}
    for key, service in select(target, name, runs_here=runs_here).items():
        checked = check_settings(service, settings) if check or service.uses_from_settings else None
        contract = service.contract_as(name, checked)
        contracts[key] = MessageToDict(contract.to_proto()), secret_settings(service, settings)
    return contracts


def _authors_files(error: BaseException | None = None) -> list[str]:
    files = {getattr(module, "__file__", None) for module in list(sys.modules.values())}
    files |= loader.files_of(error)  # A module that failed to import is no longer among them.
    return [file for file in files if isinstance(file, str) and loader.is_authors(file)]


def main() -> None:
    # Cached bytecode passes for current if its size and second match, as after a quick edit.
    sys.dont_write_bytecode = True
    supervisor = socket.socket(fileno=int(sys.argv[1]))
    supervisor.set_inheritable(False)

    def answer(**facts: Any) -> None:
        with contextlib.suppress(OSError):  # The supervisor may be gone.
            supervisor.sendall(json.dumps(facts).encode() + b"\n")

    job = json.loads(supervisor.makefile().readline())
    service = job["target"], job["name"], job["settings"]
    try:
        if job["task"] == "inspect":
            contracts = inspect(*service, check=job["check_settings"], runs_here=job["runs_here"])
            answer(contracts=contracts, files=_authors_files())
        else:
            certificates = job["certificates"] and Path(job["certificates"])
            placement = Placement(drain_timeout=job["drain_timeout"], certificates=certificates)
            serve(*service, placement, job["log_level"], lambda address: answer(address=address))
    except SetupError as error:
        answer(error=str(error), files=_authors_files(error.__cause__))
        sys.exit(1)


if __name__ == "__main__":
    main()
