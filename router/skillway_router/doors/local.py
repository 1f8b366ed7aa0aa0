"""This router, as the doors that speak JSON see it."""

from dataclasses import replace

from skillway.contract import Contract
from skillway.gateway.backend import Request, Response
from skillway_router.access.identity import CALL
from skillway_router.access.tokens import Authenticator
from skillway_router.routing.dispatcher import Dispatcher


class LocalRouter:
    def __init__(self, dispatcher: Dispatcher, authenticator: Authenticator) -> None:
        self.max_payload: int = dispatcher.mesh.config.limits.max_payload
        self._dispatcher = dispatcher
        self._authenticator = authenticator

    async def admit(self, authorization: str) -> None:
        await self._authenticator.identify(authorization)

    async def invoke(self, request: Request, authorization: str) -> Response:
        identity = await self._authenticator.identify(authorization)
        self._dispatcher.check_open()
        return await self._dispatcher.serve_root(request, identity)

    async def contracts(self, authorization: str) -> list[Contract]:
        identity = await self._authenticator.identify(authorization)
        catalog = self._dispatcher.mesh.catalog
        stable = (
            catalog.stable(name) for name in sorted(catalog.services) if identity.may(CALL, name)
        )
        return [
            replace(version.contract, effects=catalog.effects(version))
            for version in stable
            if not version.contract.passes_through
        ]
