"""The time series that is sampled from the counters."""

import math
import time
from bisect import bisect_left
from types import SimpleNamespace

import pytest

from skillway.contract import Contract
from skillway_router.config.layers import Layers
from skillway_router.config.live import LiveConfig
from skillway_router.fleet.catalog import Catalog, Standing
from skillway_router.rollouts import evidence
from skillway_router.rollouts.tally import Tally
from skillway_router.telemetry.counters import BOUNDS, Counters
from skillway_router.telemetry.history import RECENT_STEPS, STEPS_KEPT, History


class Books:
    def __init__(self, folder):
        (folder / "router.yaml").write_text("{}")
        live = LiveConfig(Layers(folder / "router.yaml", {"XDG_CONFIG_HOME": str(folder)}))
        self.catalog = Catalog(time.monotonic)
        self.counters = Counters(self.catalog, live)
        self.history = History(self.counters)

    def call(self, number, seconds=0.01, times=1):
        contract = Contract("leaf", number, input_schema={}, output_schema={})
        self.catalog.set_standing("leaf", Standing(), [contract])
        totals = self.counters.versions["leaf", number]
        totals.calls += times
        totals.buckets[bisect_left(BOUNDS, seconds)] += times

    def series(self, number=None):
        return [step.period(("leaf", number)) for step in self.history.steps]


@pytest.fixture
def books(tmp_path):
    return Books(tmp_path)


def test_a_step_has_the_calls_of_its_own_time_and_their_percentiles(books):
    books.call("1.0.0", 0.015, times=90)
    books.call("2.0.0", 4, times=10)
    books.history.sample()
    books.history.sample()
    books.call("1.0.0", 1e6)
    books.history.sample()

    busy, quiet, late = books.series()

    assert [each.calls for each in books.series("1.0.0")] == [90, 0, 1]
    assert 0.01 < busy.p50_seconds < 0.02
    assert (busy.calls, busy.p95_seconds, busy.p99_seconds) == pytest.approx((100, 4, 4.8))
    assert not quiet.HasField("p50_seconds")
    assert late.p99_seconds == BOUNDS[-1]


def test_old_calls_leave_the_recent_figures_and_then_the_history(books):
    books.call("1.0.0")
    for _ in range(RECENT_STEPS + 1):
        assert books.history.recent().period(("leaf", None)).calls == 1
        books.history.sample()
    assert books.history.recent().period(("leaf", None)).calls == 0

    for _ in range(STEPS_KEPT):
        books.history.sample()
    assert [each.calls for each in books.series()] == [0] * STEPS_KEPT


def test_a_forgotten_version_loses_its_series_and_starts_afresh_if_it_returns(books):
    books.call("1.0.0", times=5)
    books.counters.edges["(outside)", "leaf"].calls += 5
    books.history.sample()

    books.catalog.forget("leaf", "1.0.0")
    books.counters.follow_catalog()
    assert not books.counters.versions
    assert not books.counters.edges

    books.call("1.0.0", times=2)
    books.history.sample()
    assert [each.calls for each in books.series("1.0.0")] == [5, 2]


def judge_of(rollout_id):
    terms = SimpleNamespace(id=rollout_id, shadowing=False)
    return SimpleNamespace(terms=terms, tally=Tally(), peers=Tally())


def test_a_long_rollout_keeps_its_evidence_from_the_start_at_even_steps(books):
    books.call("1.0.0")
    books.history.follow({"leaf": (judge := judge_of("first"))})
    for step in range(1, 3 * STEPS_KEPT + 1):
        judge.peers.logs["errors"] = dict.fromkeys(evidence.RATIOS, math.log(step))
        books.history.sample()

    values = [each.values["errors"] for each in books.history.trails["leaf"].kept.samples]

    assert values == pytest.approx(list(range(1, 3 * STEPS_KEPT + 1, 4)))


def test_evidence_outlasts_its_rollout_until_the_next_or_the_service_is_forgotten(books):
    def kept():
        books.history.sample()
        return [(it.kept.rollout_id, len(it.kept.samples)) for it in books.history.trails.values()]

    books.call("1.0.0")
    books.history.follow(judges := {"leaf": judge_of("first")})
    assert kept() == [("first", 1)]
    judges.clear()
    assert kept() == [("first", 1)]
    judges["leaf"] = judge_of("second")
    assert kept() == [("second", 1)]
    judges.clear()
    books.catalog.forget("leaf", "1.0.0")
    assert kept() == []
