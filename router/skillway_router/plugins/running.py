"""One plugin that has been started, and all that it has registered."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, TypeVar

import structlog
from pydantic import ValidationError

from skillway import tasks
from skillway.config.section import fault_of
from skillway.contract import check_route_name
from skillway.errors import SetupError
from skillway.hints import field_path
from skillway.host.loader import describe_exception
from skillway.plugins import Plugin, Wrapper
from skillway.v1.events_pb2 import MeshEvent
from skillway.wire import addresses as wire_addresses
from skillway_router.config.model import Route
from skillway_router.events.bus import Bus, Listener
from skillway_router.plugins.loading import Prepared

T = TypeVar("T")

PATIENCE = 30.0

log = structlog.get_logger()


class Running:
    """It is the plugin's `Hooks`."""

    instance: Plugin

    def __init__(
        self,
        prepared: Prepared,
        others: Mapping[str, "Running"],
        bus: Bus,
        on_change: Callable[[], None],
    ) -> None:
        self.prepared, self.name = prepared, prepared.recipe.name
        self.wrappers: list[Wrapper] = []
        self.addresses: list[str] = []
        self.routes: dict[str, Route] = {}
        self.calls = 0  # Those that will pass, or are passing, through its wrappers.
        self.last_failure = ""
        self._required = {name: others[name] for name in prepared.kind.requires}
        self._bus, self._on_change = bus, on_change
        self._jobs: set[asyncio.Task[object]] = set()
        self._listening = contextlib.ExitStack()
        self._resources = contextlib.AsyncExitStack()
        self._is_retired = False

    async def start(self) -> None:
        """Raises `SetupError`, and then leaves nothing behind."""
        try:
            async with asyncio.timeout(PATIENCE):
                self.instance = self.prepared.kind(self.prepared.settings)
                await self.instance.start(self)
        except BaseException as error:
            await self.stop(0)
            if isinstance(error, asyncio.CancelledError):
                raise
            cause = describe_exception(error)
            raise SetupError(f"The plugin '{self.name}' failed to start.\n{cause}") from error

    def retire(self) -> None:
        """End its listeners and jobs. Its resources last until `stop`."""
        self._is_retired = True
        self._listening.close()
        for job in self._jobs:
            job.cancel()

    async def stop(self, drain_timeout: float) -> None:
        self.retire()
        await tasks.until(lambda: not self.calls, drain_timeout)
        try:
            async with asyncio.timeout(PATIENCE):
                await asyncio.gather(*self._jobs, return_exceptions=True)
                await self._resources.aclose()
        except Exception as error:
            self.report("its clean-up", error)

    def report(self, part: str, error: BaseException) -> None:
        self.last_failure = f"{part} failed: {describe_exception(error)}"
        log.error(f"the plugin '{self.name}': {self.last_failure}")

    def wrap_calls(self, wrapper: Wrapper) -> None:
        self.wrappers.append(wrapper)
        self._on_change()

    def on_event(self, listener: Callable[[MeshEvent], Awaitable[None]]) -> None:
        async def deliver(events: Listener) -> None:
            while True:
                event = await events.next()
                try:
                    await listener(event)
                except BaseException as error:
                    if tasks.is_our_end(error):
                        raise
                    self.report("a listener", error)

        if not self._is_retired:
            self.run(deliver(self._listening.enter_context(self._bus.listening(lambda _: True))))

    def offer_addresses(self, addresses: Iterable[str]) -> None:
        offered = list(addresses)
        for address in offered:
            wire_addresses.split(address)
        self.addresses = offered
        self._on_change()

    def change_route(self, name: str, **keys: Any) -> None:
        try:
            self.routes[check_route_name(name)] = Route.model_validate(keys)
        except ValidationError as error:
            path, cause = fault_of(error.errors()[0])
            raise ValueError(f"the route of '{name}': {field_path(path)}: {cause}") from None
        self._on_change()

    def run(self, job: Coroutine[Any, Any, object]) -> None:
        def on_end(task: asyncio.Task[object]) -> None:
            job.close()  # It may have been cancelled before it began.
            self._jobs.remove(task)
            if not task.cancelled() and (error := task.exception()):
                self.report("a job", error)

        if self._is_retired:
            job.close()
        else:
            self._jobs.add(task := asyncio.create_task(_without_exit(job)))
            task.add_done_callback(on_end)

    async def enter(
        self, resource: AbstractAsyncContextManager[T] | AbstractContextManager[T]
    ) -> T:
        if isinstance(resource, AbstractAsyncContextManager):
            return await self._resources.enter_async_context(resource)
        return self._resources.enter_context(resource)

    def plugin(self, name: str) -> Plugin:
        if name not in self._required:
            raise ValueError(f"add '{name}' to its `requires`")
        return self._required[name].instance


async def _without_exit(job: Coroutine[Any, Any, object]) -> object:
    try:
        return await job
    except SystemExit as error:  # Which would end the event loop.
        raise RuntimeError("It called sys.exit.") from error
