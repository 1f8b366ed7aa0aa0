"""The main loops of `skillway router` and `skillway dev`."""

import gc
import os
from collections.abc import Sequence

import uvloop

from skillway import logs, secrets, tasks
from skillway.processes import Nursery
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
            await _announce(router, "Router ready")
            await stopping.wait()

    live = _prepare(layers)
    uvloop.run(main())


def run_dev(layers: Layers, targets: Sequence[str], *, testing: bool) -> None:
    async def main(nursery: Nursery) -> None:
        stopping = tasks.stop_signal()
        book = AddressBook()
        router = Router(live, [book], allow_redefinition=True)
        supervisor = Supervisor(targets, nursery, router, book)

        async def work() -> None:
            running = await supervisor.start(strict=testing)
            await _announce(router, f"Ready with {', '.join(running)}. The router is")
            await supervisor.follow(reload=not testing)

        # The router drains first, while the services that its calls need are still there.
        try:
            async with router.serving():
                await tasks.first_of(work(), stopping.wait())
        finally:
            await supervisor.stop()

    live = _prepare(layers)
    with Nursery() as nursery:
        uvloop.run(main(nursery))


def _prepare(layers: Layers) -> LiveConfig:
    live = LiveConfig(layers)
    secrets.remember(os.environ)
    logs.configure("router", live.config.log_level)
    return live


async def _announce(router: Router, opening: str) -> None:
    gc.freeze()  # What start-up built stays for good, so the collector need not keep visiting it.
    await router.announce()
    output.say(f"{opening} on {router.address} (gRPC) and http://{router.http_address}")
