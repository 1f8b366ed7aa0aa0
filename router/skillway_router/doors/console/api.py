"""`POST /v1/api/{Service}/{Method}`: the operators' gRPC methods, in protobuf's JSON mapping.

The servicers do the work and check the scopes, so this door cannot drift from the gRPC one.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import FileDescriptor, MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from skillway import tasks
from skillway.errors import InvalidInput, MeshError, Unavailable
from skillway.gateway.backend import Backend
from skillway.gateway.invocation import CallerLeft, EventStream, hang_up, read_body
from skillway.gateway.problems import BadRequest, BodyTooLarge
from skillway.hints import quoted, suggest
from skillway.v1 import registry_pb2, router_pb2
from skillway_router.doors.console.context import HttpContext

PATH = "/v1/api/{method:path}"
MAX_BODY = 2**20
_NOT_FOR_OPERATORS = (router_pb2.DESCRIPTOR, registry_pb2.DESCRIPTOR)
_SMALL_MESSAGE = 2**13  # In bytes. Turning a larger one into JSON would hold up calls.
_DRAIN_CHECK_INTERVAL = 0.25


class OperatorApi:
    def __init__(
        self, doors: Mapping[FileDescriptor, object], backend: Backend, is_ready: Callable[[], bool]
    ) -> None:
        self._backend, self._is_ready = backend, is_ready
        self._methods = {
            f"{service.name}/{method.name}": (method, getattr(door, method.name))
            for file, door in doors.items()
            if file not in _NOT_FOR_OPERATORS
            for service in file.services_by_name.values()
            for method in service.methods
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = {key: value.decode("latin-1") for key, value in scope["headers"]}
        authorization, events = headers.get(b"authorization", ""), EventStream(send)
        try:
            if scope["method"] != "POST":
                raise BadRequest(405, "Call a method with POST.", allow="POST")
            await self._backend.admit(authorization)
            method, serve = self._find(scope["path_params"]["method"])
            request = await _read_request(method, headers, receive)
            if not self._is_ready():
                raise Unavailable("The router is starting or shutting down. Try again soon.")

            async def answer() -> None:
                reply = await serve(request, context)
                context.raise_for_status()
                response = Response(await _render(reply), media_type="application/json")
                await response(scope, receive, send)

            with HttpContext(authorization) as context:
                if method.server_streaming:
                    relay = _relay(serve(request, context), events)
                    await tasks.first_of(
                        relay, events.keep_alive(), hang_up(receive), self._drain()
                    )
                    context.raise_for_status()
                    await events.send(b"end", b"{}", is_last=True)
                else:
                    await tasks.first_of(answer(), hang_up(receive))
        except MeshError as error:
            await events.fail(error, scope, receive)
        except CallerLeft:
            pass

    def _find(self, name: str) -> tuple[MethodDescriptor, Any]:
        if name not in self._methods:
            hint = suggest(name, self._methods)
            raise BadRequest(404, f"There is no method {quoted(name)}. {hint}")
        return self._methods[name]

    async def _drain(self) -> None:
        """A stream has no end of its own, and a router that is shutting down would wait for it."""
        while self._is_ready():  # noqa: ASYNC110
            await asyncio.sleep(_DRAIN_CHECK_INTERVAL)


async def _read_request(
    method: MethodDescriptor, headers: dict[bytes, str], receive: Receive
) -> Message:
    try:
        body = await read_body(headers, receive, MAX_BODY)
        return json_format.Parse(body, GetMessageClass(method.input_type)())
    except BodyTooLarge:  # Its message names the limit on calls, which is not this one.
        raise BodyTooLarge("A request here is at most 1 MiB. Send a larger one by gRPC.") from None
    except (json_format.ParseError, UnicodeDecodeError) as error:
        raise InvalidInput(f"The body is not a {method.input_type.full_name}: {error}") from None


async def _relay(messages: AsyncGenerator[Message, None], events: EventStream) -> None:
    async with aclosing(messages):
        async for message in messages:
            await events.send(b"message", await _render(message))


async def _render(message: Message) -> bytes:
    def render() -> bytes:
        return to_json(
            json_format.MessageToDict(
                message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
            )
        )

    return render() if message.ByteSize() < _SMALL_MESSAGE else await asyncio.to_thread(render)
