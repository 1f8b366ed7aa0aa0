"""Asks a router what it knows, and steers it."""

import contextlib
from collections.abc import Iterator, Mapping

import grpc

from skillway.client import no_router, router_address
from skillway.v1 import admin_pb2 as pb
from skillway.v1 import directory_pb2
from skillway.v1.admin_pb2_grpc import AdminStub
from skillway.v1.directory_pb2_grpc import DirectoryStub
from skillway.v1.events_pb2 import MeshEvent
from skillway.wire import endpoints, failures

TIMEOUT = 30


class Admin:
    """The `Directory` and `Admin` services, whose messages it returns. Raises `MeshError`.

    With `if_revision`, a change is refused unless the service's status still has that revision.
    """

    def __init__(self, address: str | None = None) -> None:
        self.address = router_address(address)

    def services(self) -> directory_pb2.ListServicesResponse:
        with self.channel() as channel:
            request = directory_pb2.ListServicesRequest()
            return DirectoryStub(channel).ListServices(request, timeout=TIMEOUT)

    def describe(self, name: str) -> directory_pb2.ServiceStatus:
        with self.channel() as channel:
            request = directory_pb2.DescribeServiceRequest(name=name)
            return DirectoryStub(channel).DescribeService(request, timeout=TIMEOUT)

    def rollouts(self, name: str = "") -> list[pb.RolloutStatus]:
        with self.channel() as channel:
            request = pb.GetRolloutsRequest(name=name)
            return list(AdminStub(channel).GetRollouts(request, timeout=TIMEOUT).rollouts)

    def status(self, name: str) -> pb.RolloutStatus:
        return self.rollouts(name)[0]

    def events(self, name: str = "") -> Iterator[MeshEvent]:
        """From now on. The first says that the stream has begun."""
        with self.channel() as channel:
            yield from AdminStub(channel).WatchEvents(pb.WatchEventsRequest(service=name))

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
        with grpc.insecure_channel(
            f"dns:///{self.address}", endpoints.channel_options()
        ) as channel:
            try:
                yield channel
            except grpc.RpcError as error:
                if not (info := failures.error_info(error)):
                    raise no_router(self.address) from error
                message = error.details() or ""
                raise failures.rebuild(info.reason, error.code(), message, custom=False) from error

    def _change(self, method: str, request: object) -> pb.RolloutStatus:
        with self.channel() as channel:
            status: pb.RolloutStatus = getattr(AdminStub(channel), method)(request, timeout=TIMEOUT)
            return status


def _subject(name: str, if_revision: int | None = None) -> pb.Subject:
    return pb.Subject(name=name, if_revision=if_revision)
