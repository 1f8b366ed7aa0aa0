"""Asks a router what it knows, and steers it."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import grpc

from skillway.v1 import admin_pb2 as pb
from skillway.v1 import directory_pb2
from skillway.v1.admin_pb2_grpc import AdminStub
from skillway.v1.directory_pb2_grpc import DirectoryStub
from skillway.v1.events_pb2 import MeshEvent
from skillway.wire import endpoints
from skillway.wire.router_target import RouterTarget, Token

R = TypeVar("R")

TIMEOUT = 30


class Admin:
    """The `Directory` and `Admin` services, whose messages it returns. Raises `MeshError`.

    With `if_revision`, a change is refused unless the service's status still has that revision.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        token: Token | None = None,
        ca: str | Path | None = None,
    ) -> None:
        """Its arguments are those of `AsyncClient`."""
        self._target = RouterTarget(address, token, ca)
        self.address = self._target.address

    def services(self) -> directory_pb2.ListServicesResponse:
        request = directory_pb2.ListServicesRequest()
        return self._ask(lambda channel: DirectoryStub(channel).ListServices, request)

    def describe(self, name: str) -> directory_pb2.ServiceStatus:
        request = directory_pb2.DescribeServiceRequest(name=name)
        return self._ask(lambda channel: DirectoryStub(channel).DescribeService, request)

    def rollouts(self, name: str = "") -> list[pb.RolloutStatus]:
        request = pb.GetRolloutsRequest(name=name)
        return list(self._ask(lambda channel: AdminStub(channel).GetRollouts, request).rollouts)

    def status(self, name: str) -> pb.RolloutStatus:
        return self.rollouts(name)[0]

    def events(self, name: str = "") -> Iterator[MeshEvent]:
        """From now on. The first says that the stream has begun."""
        with self.channel() as channel:
            request = pb.WatchEventsRequest(service=name)
            yield from AdminStub(channel).WatchEvents(request, metadata=self._target.metadata())

    def start(
        self,
        name: str,
        version: str,
        *,
        shadow: bool = False,
        allow_breaking: bool = False,
        if_revision: int | None = None,
    ) -> pb.RolloutStatus:
        request = pb.StartRolloutRequest(
            subject=_subject(name, if_revision),
            version=version,
            shadow=shadow,
            allow_breaking=allow_breaking,
        )
        return self._change("StartRollout", request)

    def set_weights(
        self,
        name: str,
        weights: Mapping[str, float],
        *,
        allow_breaking: bool = False,
        if_revision: int | None = None,
    ) -> pb.RolloutStatus:
        request = pb.SetWeightsRequest(
            subject=_subject(name, if_revision), weights=weights, allow_breaking=allow_breaking
        )
        return self._change("SetWeights", request)

    def pause(self, name: str, *, if_revision: int | None = None) -> pb.RolloutStatus:
        return self._change("PauseRollout", _subject(name, if_revision))

    def resume(self, name: str, *, if_revision: int | None = None) -> pb.RolloutStatus:
        return self._change("ResumeRollout", _subject(name, if_revision))

    def promote(self, name: str, *, if_revision: int | None = None) -> pb.RolloutStatus:
        return self._change("PromoteRollout", _subject(name, if_revision))

    def abort(self, name: str, *, if_revision: int | None = None) -> pb.RolloutStatus:
        return self._change("AbortRollout", _subject(name, if_revision))

    def undo(self, name: str, *, if_revision: int | None = None) -> pb.RolloutStatus:
        return self._change("UndoRollout", _subject(name, if_revision))

    def disable(self, name: str, version: str = "") -> pb.RolloutStatus:
        return self._change(
            "SetEnabled", pb.SetEnabledRequest(subject=_subject(name), version=version)
        )

    def enable(self, name: str, version: str = "") -> pb.RolloutStatus:
        request = pb.SetEnabledRequest(subject=_subject(name), version=version, enabled=True)
        return self._change("SetEnabled", request)

    @contextlib.contextmanager
    def channel(self) -> Iterator[grpc.Channel]:
        """A channel to the router, whose failures are raised as `MeshError`."""
        with endpoints.dial(self.address, self._target.credentials(), api=grpc) as channel:
            try:
                yield channel
            except grpc.RpcError as error:
                raise self._target.explain(error) from error

    def _ask(self, method: Callable[[grpc.Channel], Callable[..., R]], request: object) -> R:
        with self.channel() as channel:
            return method(channel)(request, timeout=TIMEOUT, metadata=self._target.metadata())

    def _change(self, method: str, request: object) -> pb.RolloutStatus:
        status: pb.RolloutStatus = self._ask(lambda it: getattr(AdminStub(it), method), request)
        return status


def _subject(name: str, if_revision: int | None = None) -> pb.Subject:
    return pb.Subject(name=name, if_revision=if_revision)
