"""Keeps the running plugins as the configuration and their files say."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator

import structlog

from skillway import tasks
from skillway.errors import SetupError
from skillway.v1.directory_pb2 import PluginStatus
from skillway_router.config.live import POLL_INTERVAL, LiveConfig
from skillway_router.discovery.source import AddressBook
from skillway_router.plugins import loading
from skillway_router.plugins.loading import Recipe
from skillway_router.plugins.running import Running
from skillway_router.plugins.wrapping import Chain
from skillway_router.routing.dispatcher import Dispatcher

log = structlog.get_logger()


class Plugins:
    def __init__(self, live: LiveConfig, dispatcher: Dispatcher) -> None:
        self.book = AddressBook()
        self._live, self._dispatcher = live, dispatcher
        self._running: dict[str, Running] = {}
        self._stopping: set[asyncio.Task[None]] = set()
        self._offered: set[str] = set()
        self._refused: dict[str, str] = {}  # Why the last change to each did not take.

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises `SetupError`: a router must not serve without a plugin that may guard it."""
        await self.apply(recipes := loading.recipes_of(self._live.loaded))
        try:
            async with tasks.background(self._follow(recipes)):
                yield
        finally:
            await self.apply({})
            await asyncio.gather(*self._stopping)

    def statuses(self) -> Iterator[PluginStatus]:
        for name in self._running | self._refused:
            plugin = self._running.get(name)
            problem = self._refused.get(name) or (plugin.last_failure if plugin else "")
            yield PluginStatus(name=name, running=plugin is not None, problem=problem)

    async def apply(self, recipes: dict[str, Recipe]) -> None:
        """All or nothing. The new start before the old stop, so no call goes unwrapped."""
        old = self._running
        prepared = {
            name: old[name].prepared
            if name in old and old[name].prepared.recipe == recipe
            else await asyncio.to_thread(loading.prepare, recipe)
            for name, recipe in recipes.items()
        }
        new: dict[str, Running] = {}
        try:
            for name in loading.in_order(prepared):
                is_same = name in old and old[name].prepared is prepared[name]
                if is_same and all(new[it] is old[it] for it in prepared[name].kind.requires):
                    new[name] = old[name]
                else:
                    plugin = Running(prepared[name], new, self._dispatcher.mesh.bus, self._publish)
                    await plugin.start()
                    new[name] = plugin
        except BaseException:
            self._dismiss(new, kept=old)
            raise
        self._running = new
        self._publish()
        self._dismiss(old, kept=new)

    async def _follow(self, known: dict[str, Recipe]) -> None:
        def read() -> dict[str, Recipe]:
            return loading.recipes_of(self._live.loaded)

        async for recipes in tasks.settled_changes(read, known, POLL_INTERVAL):
            try:
                await self.apply(recipes)
            except SetupError as error:
                log.error(f"keeping the plugins as they were: {error}")
                held = {name: each.prepared.recipe for name, each in self._running.items()}
                changed = (name for name in held | recipes if held.get(name) != recipes.get(name))
                self._refused = dict.fromkeys(changed, str(error))
            else:
                self._refused = {}
                log.info("plugins reloaded")

    def _dismiss(self, plugins: dict[str, Running], *, kept: dict[str, Running]) -> None:
        leaving = [each for name, each in reversed(plugins.items()) if kept.get(name) is not each]

        async def stop() -> None:
            for plugin in leaving:
                await plugin.stop(self._live.config.drain_timeout)

        for plugin in leaving:
            plugin.retire()
        self._stopping.add(task := asyncio.create_task(stop()))
        task.add_done_callback(self._stopping.discard)

    def _publish(self) -> None:
        plugins, dispatcher = list(self._running.values()), self._dispatcher
        wraps = any(each.wrappers for each in plugins)
        dispatcher.wrappers = Chain(plugins, lambda: dispatcher.mesh) if wraps else None
        self._live.change_routes([change for each in plugins for change in each.routes.items()])
        offered = {address for each in plugins for address in each.addresses}
        for address in self._offered - offered:
            self.book.remove(address)
        for address in offered:
            self.book.add(address)
        self._offered = offered
