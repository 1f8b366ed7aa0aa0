"""The router's counters and state, as Prometheus metrics."""

import functools
from collections.abc import Iterable, Iterator
from itertools import accumulate

from prometheus_client import ProcessCollector
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
    UnknownMetricFamily,
)
from prometheus_client.registry import Collector

from skillway_router.routing import choice
from skillway_router.routing.dispatcher import Dispatcher
from skillway_router.telemetry.counters import BOUNDS, Counters
from skillway_router.telemetry.reports import Reports

_EDGES = [*map(str, BOUNDS), "+Inf"]
_TOKEN_KINDS = "input", "output"
_TOTALS = {
    "calls": "Calls that have ended, failed and refused ones included.",
    "retries": "Attempts that followed a failed one.",
    "failed_attempts": "Attempts that failed through no fault of the caller, even if retried.",
    "shadow_attempts": "Attempts for shadows and replays, which no other counter includes.",
    "shadow_tokens": "Tokens that shadows and replays have spent.",
}


def _family(
    kind: type[CounterMetricFamily | GaugeMetricFamily | UnknownMetricFamily],
    name: str,
    meaning: str,
    labels: str,
    rows: Iterable[tuple[Iterable[str], float]],
) -> Metric:
    family = kind(f"skillway_{name}", meaning, labels=labels.split())
    for values, number in rows:
        family.add_metric(list(values), number)
    return family


_counter = functools.partial(_family, CounterMetricFamily)
_gauge = functools.partial(_family, GaugeMetricFamily)


class Scrape(Collector):
    """Read on the event loop when it is made, so that a thread may then write it out."""

    def __init__(
        self, counters: Counters, dispatcher: Dispatcher, reports: Reports, lost_records: int
    ) -> None:
        counters.follow_catalog()
        lost = "Calls that the journal could not record."
        self._families = [
            *_calls(counters),
            *_spending(counters),
            *_fleet(dispatcher, reports),
            _counter("journal_lost_records", lost, "", [((), lost_records)]),
        ]

    def collect(self) -> Iterable[Metric]:
        return [*self._families, *ProcessCollector(registry=None).collect()]


def _calls(counters: Counters) -> Iterator[Metric]:
    versions, edges = counters.versions.items(), counters.edges.items()
    for name, meaning in _TOTALS.items():
        rows = ((key, getattr(totals, name)) for key, totals in versions)
        yield _counter(name, meaning, "service version", rows)
    yield _counter(
        "errors",
        "Calls that failed, by why and by whose failure it was.",
        "service version reason blame",
        (
            ((*key, reason, blame.name.lower()), count)
            for key, totals in versions
            for (reason, blame), count in totals.errors.items()
        ),
    )
    durations = HistogramMetricFamily(
        "skillway_call_duration_seconds",
        "The time of calls that were not refused, with their queueing and retries.",
        labels=["service", "version"],
    )
    for key, totals in versions:
        buckets = list(zip(_EDGES, accumulate(totals.buckets), strict=True))
        durations.add_metric(key, buckets, totals.seconds)
    yield durations
    for name, meaning in ("calls", "Calls"), ("errors", "Failed calls"):
        rows = ((key, getattr(edge, name)) for key, edge in edges)
        yield _counter(f"edge_{name}", f"{meaning}, by who made them.", "caller service", rows)
    meaning = "Calls that another service answered."
    yield _counter("fallbacks", meaning, "service fallback", counters.fallbacks.items())


def _spending(counters: Counters) -> Iterator[Metric]:
    labels, spending = "workflow agent model", counters.spending.items()
    yield _counter(
        "tokens",
        "Tokens that models have read and written.",
        f"{labels} kind",
        (
            ((*key, kind), getattr(usage, f"{kind}_tokens"))
            for key, usage in spending
            for kind in _TOKEN_KINDS
        ),
    )
    cached = ((key, usage.cached_tokens) for key, usage in spending)
    yield _counter("cached_tokens", "Input tokens from a provider's cache.", labels, cached)
    cost = ((key, usage.cost) for key, usage in spending)
    yield _counter("cost", "What tokens have cost, by the routes' prices.", labels, cost)


def _fleet(dispatcher: Dispatcher, reports: Reports) -> Iterator[Metric]:
    mesh = dispatcher.mesh
    services = mesh.catalog.services
    versions = {(it.name, it.number): it for each in services.values() for it in each.values()}
    members = {(*key, it.address): it for key, each in versions.items() for it in each.members}
    shares = {it: share for name in services for it, share in choice.shares(name, mesh).items()}
    yield _gauge("runs_in_flight", "Runs being served.", "", [((), dispatcher.runs_in_flight)])
    for name, meaning, measure in (
        ("instances", "Instances that can take calls.", lambda it: len(it.instances)),
        ("weight_ratio", "The share of calls that are not pinned.", lambda it: shares.get(it, 0)),
        ("calls_in_flight", "Calls that instances are running.", lambda it: it.in_flight),
        ("calls_queued", "Calls that wait for an instance.", lambda it: it.queued),
        ("breakers_open", "Instances that are resting after failures.", lambda it: it.resting),
        ("rolled_back", "1 for a version that was rolled back.", lambda it: it.rolled_back),
    ):
        rows = zip(versions, map(measure, versions.values()), strict=True)
        yield _gauge(name, meaning, "service version", rows)
    yield _family(
        UnknownMetricFamily,
        "service_metric",
        "What a service has measured with ctx.metrics.",
        "service version address name",
        (
            ((*key, name), value)
            for key, instance in members.items()
            for name, value in reports.latest.get(instance, {}).items()
        ),
    )
