"""Finds the door for a gRPC method that is not one of the router's own."""

import functools
from typing import Any

import grpc

from skillway.errors import MeshError, UnknownService
from skillway.hints import quoted
from skillway.wire import failures
from skillway.wire.endpoints import RpcContext
from skillway_router.access.tokens import Authenticator
from skillway_router.doors.metadata import identify
from skillway_router.doors.passthrough import PassThroughDoor
from skillway_router.doors.typed import TypedDoor
from skillway_router.routing.dispatcher import Dispatcher


class DynamicDoors(grpc.GenericRpcHandler):
    """Add it to a server last, so that nothing can take the place of the router's own methods."""

    def __init__(self, dispatcher: Dispatcher, authenticator: Authenticator) -> None:
        self._authenticator = authenticator
        self._dispatcher = dispatcher
        self._pass_through = PassThroughDoor(dispatcher, authenticator)
        self._typed = TypedDoor(dispatcher, authenticator)

    def service(self, handler_call_details: Any) -> Any:
        path = handler_call_details.method
        if path.startswith("/grpc.reflection."):  # Its clients try the next version on this status.
            return None
        return (
            self._pass_through.handler_for(path)
            or self._typed.handler_for(path)
            or grpc.stream_stream_rpc_method_handler(functools.partial(self._refuse, path))
        )

    async def _refuse(self, path: str, _: object, context: RpcContext) -> None:
        try:
            await identify(context, self._authenticator)  # Or a stranger could tell what exists.
            self._dispatcher.check_informed()
        except MeshError as error:
            failures.set_status(context, error)
            return
        is_contested = len(self._typed.owners_of(path)) > 1
        unknown = UnknownService(
            f"Several services offer {quoted(path)}. Rename all but one."
            if is_contested
            else f"No running service offers {quoted(path)}. `skillway list` shows what runs."
        )
        unknown.code = grpc.StatusCode.UNIMPLEMENTED  # As any gRPC server says it.
        failures.set_status(context, unknown)
