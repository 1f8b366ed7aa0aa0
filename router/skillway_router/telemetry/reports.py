"""The services' own measurements, fetched so that a slow service cannot hold up a scrape."""

import asyncio
import itertools
from weakref import WeakKeyDictionary

import grpc

from skillway import tasks
from skillway.metrics import MAX_NAMES
from skillway.v1.service_pb2 import DescribeRequest
from skillway_router.fleet.catalog import Catalog
from skillway_router.fleet.instance import Instance

PATIENCE = 0.25
_TIMEOUT = 5.0
_LONGEST_NAME = 200


class Reports:
    def __init__(self, catalog: Catalog) -> None:
        self.latest: WeakKeyDictionary[Instance, dict[str, float]] = WeakKeyDictionary()
        self._catalog = catalog
        self._asking: dict[Instance, asyncio.Task[None]] = {}

    async def refresh(self) -> None:
        """Ask every instance. An answer that comes late is there for the next scrape."""
        versions = (it for each in self._catalog.services.values() for it in each.values())
        asked = {
            instance: asyncio.create_task(self._ask(instance))
            for version in versions
            for instance in version.members
            if instance.stub and instance not in self._asking
        }
        self._asking |= asked
        if asked:
            await asyncio.wait(asked.values(), timeout=PATIENCE)

    async def stop(self) -> None:
        await tasks.stop(*self._asking.values())

    async def _ask(self, instance: Instance) -> None:
        assert instance.stub
        try:
            described = await instance.stub.Describe(DescribeRequest(), timeout=_TIMEOUT)
            # A service in another language keeps to no limit of its own.
            metrics = itertools.islice(sorted(described.report.metrics.items()), MAX_NAMES)
            self.latest[instance] = {name[:_LONGEST_NAME]: value for name, value in metrics}
        except (grpc.aio.AioRpcError, grpc.aio.UsageError):  # The latter, if its channel closed.
            self.latest.pop(instance, None)
        finally:
            del self._asking[instance]
