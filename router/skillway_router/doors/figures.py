"""`skillway.v1.Figures`, which shows the recent traffic through this router."""

import socket
from collections.abc import Callable, Collection

from skillway.v1 import figures_pb2 as pb
from skillway.v1.figures_pb2_grpc import FiguresServicer
from skillway.wire import failures
from skillway.wire.endpoints import RpcContext
from skillway_router.access.identity import SEE_FIGURES
from skillway_router.access.tokens import Authenticator
from skillway_router.doors.metadata import identify
from skillway_router.fleet.version import Version
from skillway_router.routing.dispatcher import Dispatcher
from skillway_router.telemetry.history import History, Subject


class FiguresDoor(FiguresServicer):
    def __init__(
        self,
        history: History,
        dispatcher: Dispatcher,
        address: Callable[[], str],
        authenticator: Authenticator,
    ) -> None:
        self._history, self._dispatcher = history, dispatcher
        self._address, self._authenticator = address, authenticator
        shares_store = bool(dispatcher.mesh.config.store)
        self._facts = pb.RouterFacts(host_name=socket.gethostname(), shares_store=shares_store)
        self._facts.start_time.GetCurrentTime()

    @failures.as_status
    async def GetFigures(
        self, request: pb.GetFiguresRequest, context: RpcContext
    ) -> pb.GetFiguresResponse:
        (await identify(context, self._authenticator)).require(*SEE_FIGURES)
        history, recent, wanted = self._history, self._history.recent(), set(request.history_of)

        def figures(subject: Subject, versions: Collection[Version]) -> pb.ServiceFigures:
            name, number = subject
            return pb.ServiceFigures(
                name=number or name,
                recent=recent.period(subject),
                history=[step.period(subject) for step in history.steps] if name in wanted else (),
                in_flight=sum(each.in_flight for each in versions),
                queued=sum(each.queued for each in versions),
            )

        response = pb.GetFiguresResponse(
            router=self._facts,
            edges=history.recent_edges(),
            runs_in_flight=self._dispatcher.runs_in_flight,
        )
        response.router.address = self._address()
        response.window.FromNanoseconds(int(recent.seconds * 1e9))
        for name, versions in sorted(self._dispatcher.mesh.catalog.services.items()):
            service = figures((name, None), versions.values())
            service.versions.extend(figures((name, it.number), [it]) for it in versions.values())
            if name in wanted and (trail := history.trails.get(name)):
                service.evidence.CopyFrom(trail.kept)
            response.services.append(service)
        return response
