"""Stays in touch with one address: dials it, asks what it serves, and watches its health."""

import asyncio
import contextlib
from typing import Any

import grpc
import structlog
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from skillway import tasks
from skillway.contract import Contract
from skillway.v1.service_pb2 import DescribeRequest
from skillway.v1.service_pb2_grpc import ServiceStub
from skillway.wire import endpoints, sessions
from skillway.wire.link import Handler, Link
from skillway_router.config.live import LiveConfig
from skillway_router.config.webhooks import EventKind
from skillway_router.events.bus import Bus, Event
from skillway_router.fleet.catalog import Catalog
from skillway_router.fleet.instance import Instance
from skillway_router.fleet.transports import LinkTransport, PlainTransport, Transport

# Constant, so that a backend is back in use at once however long it was down.
REDIAL_INTERVAL = 0.4

log = structlog.get_logger()


class Contact:
    """`excuse` says why the address gets no calls, and is None while it does."""

    def __init__(
        self, address: str, catalog: Catalog, live: LiveConfig, bus: Bus, nested: Handler
    ) -> None:
        self.address = address
        self.excuse: str | None = "connecting"
        self.refusal: str | None = None
        self.settled = False  # It has been tried at least once.
        self._catalog = catalog
        self._live = live
        self._bus = bus
        self._nested = nested
        self._contract: Contract | None = None
        self._dismissed = asyncio.Event()

    def dismiss(self) -> None:
        """Send it no more calls. `run` returns once those that it has are done."""
        self._dismissed.set()

    async def run(self) -> None:
        while not self._dismissed.is_set():
            try:
                await self._connect()
            except grpc.aio.AioRpcError as error:
                if error.code() is grpc.StatusCode.UNIMPLEMENTED:
                    self._refuse("it does not serve skillway.v1.Service and grpc.health.v1.Health")
                else:
                    self._set_aside("unreachable")
            except ConnectionError:
                self._set_aside("it does not accept a link")
            except ValueError as error:
                self._refuse(str(error))
            except Exception:
                log.exception("lost touch with an instance", address=self.address)
                self._set_aside("unreachable")
            await tasks.first_of(self._dismissed.wait(), asyncio.sleep(REDIAL_INTERVAL))

    async def _connect(self) -> None:
        max_payload = self._live.config.limits.max_payload
        async with contextlib.AsyncExitStack() as stack:
            channel = await stack.enter_async_context(
                endpoints.dial(self.address, max_message=endpoints.transport_limit(max_payload))
            )
            stub = ServiceStub(channel)
            described = await stub.Describe(DescribeRequest(), timeout=sessions.GREETING_TIMEOUT)
            contract = self._contract = Contract.from_proto(described.contract)
            transport: Transport
            if described.serves_link:
                link = Link(self._nested, max_payload=max_payload)
                transport = LinkTransport(
                    await stack.enter_async_context(sessions.dialed(stub.Link, link))
                )
            elif contract.uses:
                raise ValueError("it uses other services, which takes Service.Link")
            else:
                transport = PlainTransport(channel, described)
            instance = Instance(self.address, contract, transport, stub)
            try:
                await tasks.first_of(
                    self._watch_health(instance, HealthStub(channel)),
                    transport.wait_retired(),
                    self._dismissed.wait(),
                )
                self._set_aside("disconnected")
            finally:
                self._catalog.leave(instance)
            await tasks.until(lambda: not instance.gate.load)

    async def _watch_health(self, instance: Instance, health: Any) -> None:
        # Each check is answered by the instance's own loop, so it finds a blocked one too.
        while True:
            policy = self._live.config.discovery
            try:
                answer = await health.Check(HealthCheckRequest(), timeout=policy.health_timeout)
            except grpc.aio.AioRpcError as error:
                if error.code() is grpc.StatusCode.UNIMPLEMENTED:
                    raise
                if error.code() is not grpc.StatusCode.DEADLINE_EXCEEDED:
                    return
                if instance.responsive:
                    self._announce("instance_down", "is unresponsive")
                instance.stall()
                continue
            if not instance.responsive:
                instance.responsive = True
                self._announce("instance_up", "responds again")
            if answer.status != HealthCheckResponse.SERVING:
                self._catalog.leave(instance)
                self._set_aside(f"{instance.contract.label} is not ready, by its health check")
            elif self.excuse:
                self._catalog.join(instance)
                self.excuse, self.refusal, self.settled = None, None, True
                self._announce("instance_up", "is up")
            await asyncio.sleep(
                min(policy.health_interval, 0.2) if self.excuse else policy.health_interval
            )

    def _set_aside(self, excuse: str) -> None:
        if self.excuse is None:
            self._announce("instance_down", f"is out of use: {excuse}")
        self.excuse, self.refusal, self.settled = excuse, None, True

    def _refuse(self, cause: str) -> None:
        if cause != self.refusal:
            log.warning(f"refusing an instance: {cause}", address=self.address)
        self.excuse, self.refusal, self.settled = f"refused: {cause}", cause, True

    def _announce(self, kind: EventKind, news: str) -> None:
        assert self._contract
        name, version = self._contract.name, self._contract.version
        message = f"{name} {version} at {self.address} {news}"
        log.info(message)
        self._bus.publish(Event(kind, message, name, version, self.address))
