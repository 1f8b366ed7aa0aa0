"""The main loops of `skillway router` and `skillway dev`."""

import os
from collections.abc import Sequence

import uvloop

from skillway import logs, secrets, tasks
from skillway.errors import SetupError
from skillway.processes import Nursery, exit_despite_threads, tune_collector
from skillway_cli import output
from skillway_cli.supervisor.supervisor import Supervisor
from skillway_router.app import Router
from skillway_router.config.layers import Layers
from skillway_router.config.live import LiveConfig
from skillway_router.discovery.source import AddressBook


def run_router(layers: Layers) -> None:
    async def main() -> None:
        stopping = tasks.stop_signal()
        router = Router(live)
        async with router.serving():
            await tasks.first_of(_announce(router, "Ready"), stopping.wait())
            await stopping.wait()

    live = _prepare(layers)
    uvloop.run(main())
    exit_despite_threads()


def run_dev(layers: Layers, targets: Sequence[str], *, testing: bool) -> None:
    async def main(nursery: Nursery) -> None:
        stopping = tasks.stop_signal()
        book = AddressBook()
        router = Router(live, [book], allow_redefinition=True)
        supervisor = Supervisor(targets, nursery, router, book)

        async def on_ready(running: list[str]) -> None:
            await _announce(router, f"Ready: {', '.join(running)}", quietly=testing)

        # The router drains first, while the services that its calls need are still there.
        try:
            async with router.serving():
                await tasks.first_of(supervisor.run(on_ready, testing=testing), stopping.wait())
        finally:
            await supervisor.stop()

    live = _prepare(layers)
    if bool(live.config.tls.router) != bool(live.config.tls.service):
        raise SetupError(
            "`dev` runs both ends, so set both `tls.router` and `tls.service`, or neither."
        )
    with Nursery() as nursery:
        uvloop.run(main(nursery))
    exit_despite_threads()


def _prepare(layers: Layers) -> LiveConfig:
    live = LiveConfig(layers)
    secrets.remember(os.environ)
    logs.configure("router", live.config.log_level)
    return live


async def _announce(router: Router, opening: str, *, quietly: bool = False) -> None:
    tune_collector()
    await router.announce()
    if not quietly:
        output.say(f"{opening}\nRouter: {router.address} (gRPC), {router.http_url}")
