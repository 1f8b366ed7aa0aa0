"""Calls a service by `Invoke`, `InvokeStream` or `Link`, through the router's own transports."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

import grpc

from skillway.errors import DeadlineExceeded, MeshError, MissingDependency
from skillway.usage import Usage
from skillway.v1.service_pb2 import DescribeResponse
from skillway.v1.service_pb2_grpc import ServiceStub
from skillway.wire import sessions
from skillway.wire.incoming import Incoming
from skillway.wire.link import Link
from skillway_cli.conformance.subject import Subject
from skillway_router.fleet.transports import LinkTransport, PlainTransport, Transport

MALFORMED = b'{"this is not JSON'


@dataclass
class Answer:
    """All that came of one call. It has an `output` unless it has an `error`."""

    output: bytes = b""
    error: MeshError | None = None
    events: list[tuple[str, bytes]] = field(default_factory=list)
    nested: list[str] = field(default_factory=list)  # What it tried to call.

    def report_usage(self, usage: Usage, is_running: bool) -> None:
        """No budget holds here."""

    @property
    def code(self) -> grpc.StatusCode:
        """As it was on the wire, before the router's reading of it."""
        if self.error is None:
            return grpc.StatusCode.OK
        cause = self.error.__cause__
        return cause.code() if isinstance(cause, grpc.aio.AioRpcError) else self.error.code


@dataclass(frozen=True)
class Method:
    name: str
    transport: Transport
    timeout: float

    async def call(self, payload: bytes) -> Answer:
        answer = Answer()

        async def collect(kind: str, data: bytes) -> None:
            answer.events.append((kind, data))

        emit = None if self.name == "Invoke" else collect
        try:
            async with asyncio.timeout(self.timeout):
                answer.output, _ = await self.transport.call(
                    payload, _new_context(), self.timeout, emit, answer
                )
        except TimeoutError:
            answer.error = DeadlineExceeded("It ran out of time.")
        except MeshError as error:
            answer.error = error
        return answer


def plain_methods(
    subject: Subject, channel: grpc.aio.Channel, described: DescribeResponse
) -> list[Method]:
    names = ["Invoke", "InvokeStream"] if described.serves_stream else ["Invoke"]
    return [Method(name, PlainTransport(channel, described), subject.timeout) for name in names]


@contextlib.asynccontextmanager
async def link_method(subject: Subject, channel: grpc.aio.Channel) -> AsyncIterator[Method]:
    """Raises `ConnectionError` if the service does not accept a link."""
    link = Link(_refuse_nested_call, max_payload=subject.limits.max_payload)
    async with sessions.dialed(ServiceStub(channel).Link, link):
        yield Method("Link", LinkTransport(link), subject.timeout)


async def _refuse_nested_call(call: Incoming) -> dict[str, Any]:
    if answer := call.parent:
        answer.nested.append(call.frame.target)
    raise MissingDependency("`skillway validate` runs no other service.", service=call.frame.target)


def _new_context() -> dict[str, str]:
    run_id = secrets.token_hex(16)
    return {
        "run_id": run_id,
        "idempotency_key": run_id,
        "traceparent": f"00-{run_id}-{secrets.token_hex(8)}-00",
        "tracestate": "",
    }
