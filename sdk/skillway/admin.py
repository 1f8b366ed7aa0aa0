"""Asks a router what it knows, and steers it."""

from collections.abc import Iterator, Mapping

from skillway.v1 import admin_pb2 as pb
from skillway.v1 import directory_pb2, figures_pb2
from skillway.v1.admin_pb2_grpc import AdminStub
from skillway.v1.directory_pb2_grpc import DirectoryStub
from skillway.v1.events_pb2 import MeshEvent
from skillway.v1.figures_pb2_grpc import FiguresStub
from skillway.wire.plain_client import TIMEOUT, PlainClient


class Admin(PlainClient):
    """The `Directory`, `Figures` and `Admin` services, with their messages. Raises `MeshError`.

    With `if_revision`, a change is refused unless the service's status still has that revision.
    """

    def services(self) -> directory_pb2.ListServicesResponse:
        request = directory_pb2.ListServicesRequest()
        return self._ask(lambda channel: DirectoryStub(channel).ListServices, request)

    def describe(self, name: str) -> directory_pb2.ServiceStatus:
        request = directory_pb2.DescribeServiceRequest(name=name)
        return self._ask(lambda channel: DirectoryStub(channel).DescribeService, request)

    def figures(self, *history_of: str) -> figures_pb2.GetFiguresResponse:
        request = figures_pb2.GetFiguresRequest(history_of=history_of)
        return self._ask(lambda channel: FiguresStub(channel).GetFigures, request)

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
        replay: int = 0,
        if_revision: int | None = None,
    ) -> pb.RolloutStatus:
        request = pb.StartRolloutRequest(
            replay=replay,
            subject=_subject(name, if_revision),
            version=version,
            shadow=shadow,
            allow_breaking=allow_breaking,
        )
        return self._change("StartRollout", request, None if replay else TIMEOUT)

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

    def _change(
        self, method: str, request: object, timeout: float | None = TIMEOUT
    ) -> pb.RolloutStatus:
        status: pb.RolloutStatus = self._ask(
            lambda it: getattr(AdminStub(it), method), request, timeout
        )
        return status


def _subject(name: str, if_revision: int | None = None) -> pb.Subject:
    return pb.Subject(name=name, if_revision=if_revision)
