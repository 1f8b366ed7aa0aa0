"""`/metrics`, the door for Prometheus."""

import asyncio

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from skillway_router.access.identity import SEE_FIGURES
from skillway_router.access.tokens import Authenticator
from skillway_router.journal.writer import Writer
from skillway_router.routing.dispatcher import Dispatcher
from skillway_router.telemetry.counters import Counters
from skillway_router.telemetry.prometheus import Scrape
from skillway_router.telemetry.reports import Reports


def metrics_route(
    counters: Counters,
    reports: Reports,
    dispatcher: Dispatcher,
    writer: Writer,
    authenticator: Authenticator,
) -> Route:
    async def metrics(request: Request) -> Response:
        identity = await authenticator.identify(request.headers.get("authorization", ""))
        identity.require(*SEE_FIGURES)
        await reports.refresh()
        scrape = Scrape(counters, dispatcher, reports, writer.lost_records)
        text = await asyncio.to_thread(generate_latest, scrape)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return Route("/metrics", metrics)
