"""The configuration in force, which follows its files."""

import asyncio
import contextlib
from collections.abc import Sequence

import structlog

from skillway import tasks
from skillway.errors import SetupError
from skillway_router.config.layers import Layers
from skillway_router.config.model import Config, Route

POLL_INTERVAL = 0.2
FIXED_AT_START = (
    *("host", "port", "http_port", "health_port", "data", "store", "log_level"),
    *("max_log_size", "rebalance_interval", "auth", "tls"),
)

log = structlog.get_logger()


class LiveConfig:
    """`config` is replaced whole, so a call that reads it once sees one configuration."""

    def __init__(self, layers: Layers) -> None:
        self._layers = layers
        self._applied = self._contents()
        self.loaded = layers.load()
        self.config = self.loaded.config
        self._route_changes: Sequence[tuple[str, Route]] = ()

    def change_routes(self, changes: Sequence[tuple[str, Route]]) -> None:
        """Lay the keys that these routes set over the files', in place of earlier changes."""
        self._route_changes, config = changes, self.loaded.config
        routes = dict(config.routes)
        for name, change in changes:
            keys = {key: getattr(change, key) for key in change.model_fields_set}
            routes[name] = routes.get(name, Route()).model_copy(update=keys)
        self.config = config.model_copy(update={"routes": routes}) if changes else config

    async def follow(self) -> None:
        async for _ in tasks.settled_changes(self._contents, self._applied, POLL_INTERVAL):
            await self._reload()

    def _contents(self) -> list[bytes]:
        contents = []
        for file in self._layers.files:
            with contextlib.suppress(OSError):
                contents.append(file.read_bytes())
        return contents

    async def _reload(self) -> None:
        try:
            loaded = await asyncio.to_thread(self._layers.load)
        except SetupError as error:
            log.error(f"keeping the last good configuration: {error}")
            return
        loaded.config = self._keep_fixed_settings(loaded.config)
        self.loaded = loaded
        self.change_routes(self._route_changes)
        log.info("configuration reloaded")

    def _keep_fixed_settings(self, new: Config) -> Config:
        old = self.config
        kept = {key: getattr(old, key) for key in FIXED_AT_START}
        ignored = [key for key in kept if getattr(new, key) != kept[key]]
        if new.limits.max_payload != old.limits.max_payload:  # Every open link has been told it.
            ignored.append("limits.max_payload")
            kept["limits"] = new.limits.model_copy(update={"max_payload": old.limits.max_payload})
        if new.discovery.kubernetes != old.discovery.kubernetes:
            ignored.append("discovery.kubernetes")
        if ignored:
            log.warning(f"restart the router to change {', '.join(ignored)}")
        return new.model_copy(update=kept)
