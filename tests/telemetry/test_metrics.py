"""What the router counts, as `/metrics` and `Figures` show it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from skillway import Admin
from skillway_router.telemetry.counters import MAX_OWN_REASONS
from support import metrics
from support.keys import secure
from support.metrics import Scrape
from support.stage import eventually, failure, nested

AGENTS = {"boss": ["leaf"], "chief": ["copied"]}
SKILLS = "leaf", "picky", "flaky", "spare", "lasting", "copied"


@pytest.fixture(scope="module")
def mesh(shared_stage):
    """Each test has services of its own in it."""
    stage = shared_stage
    stage.keys = secure(stage)
    routes = {"flaky": {"fallback": ["spare"], "breaker": {"failures": 2, "cooldown": 600}}}
    routes["lasting"] = {"durable": True}
    client = stage.start(routes=routes, **stage.keys.config)
    wanted = {name: {} for name in SKILLS} | {"narrow": {"max_concurrency": 1}}
    wanted |= {name: {"uses": uses} for name, uses in AGENTS.items()}
    client.puppets = dict(zip(wanted, stage.puppets(*wanted.items()), strict=True))
    client.stage = stage
    return client


def figures_of(mesh, name):
    return next(each for each in mesh.stage.router.admin.figures().services if each.name == name)


def test_each_call_counts_once_for_its_version_and_for_its_edge(mesh):
    for _ in range(3):
        mesh.call("boss", nested("leaf"))
    failure(mesh.call, "boss", nested("leaf", {"do": "NOT_FOUND"}))
    failure(mesh.call, "leaf", {"sleep": "not a number"})
    failure(mesh.call, "leaf", {"do": "hang"}, timeout=0.1)
    eventually(mesh.stage.router.is_idle)

    scrape = Scrape(mesh.stage)

    assert scrape.by("edge_calls_total", "caller", service="leaf") == {"boss": 4, "(outside)": 2}
    assert scrape.by("calls_total", "version", service="boss") == {"1.0.0": 4}
    reasons = {"NOT_FOUND": 1, "INVALID_INPUT": 1, "DEADLINE_EXCEEDED": 1}
    assert scrape.by("errors_total", "reason", service="leaf") == reasons
    assert scrape.by("call_duration_seconds_count", "service")["leaf"] == 5, "one was refused"
    figures = mesh.stage.router.admin.figures()
    edges = {(it.caller, it.calls, it.errors) for it in figures.edges if it.service == "leaf"}
    assert edges == {("boss", 4, 1), ("", 2, 2)}
    recent = figures_of(mesh, "leaf").recent
    assert (recent.calls, recent.errors) == (6, 3)
    assert 0 < recent.p50_seconds <= recent.p99_seconds
    assert (figures.router.address, figures.router.shares_store) == (mesh.address, False)


def test_nothing_that_a_caller_typed_becomes_a_label_and_own_codes_are_bounded(mesh):
    for number in range(MAX_OWN_REASONS + 5):
        failure(mesh.call, f"mistake{number}")
        failure(mesh.call, "picky", version=f"7.7.{number}")
        failure(mesh.call, "picky", {"do": f"CODE_{number}"})
    mesh.call("picky", nested("mistake", catch=True))

    scrape = Scrape(mesh.stage)

    assert "mistake" not in scrape.text
    assert 'version="7.7.' not in scrape.text
    assert scrape.by("errors_total", "reason", service="(unknown)")["UNKNOWN_SERVICE"] == 25
    reasons = scrape.by("errors_total", "reason", service="picky", version="1.0.0")
    assert (len(reasons), reasons["(other)"]) == (MAX_OWN_REASONS + 1, 5)


def test_a_failure_that_a_fallback_hides_still_shows(mesh):
    mesh.puppets["flaky"].behave("raise")
    assert [mesh.invoke("flaky").served_by for _ in range(3)] == ["spare"] * 3

    scrape = Scrape(mesh.stage)

    assert scrape.by("fallbacks_total", "service fallback") == {"flaky spare": 3}
    assert scrape.by("failed_attempts_total", "service")["flaky"] == 2
    assert scrape.by("retries_total", "service") == {"spare": 2}
    assert scrape.by("breakers_open", "service") == {"flaky": 1}
    assert "flaky" not in scrape.by("errors_total", "service")
    assert "spare" not in scrape.by("calls_total", "service")


def test_a_durable_run_counts_once_however_often_its_outcome_is_asked_for(mesh):
    for _ in range(3):
        failure(mesh.call, "lasting", {"do": "NOT_FOUND"}, idempotency_key="once")

    assert Scrape(mesh.stage).by("calls_total", "service")["lasting"] == 1


def test_running_and_waiting_calls_are_told_apart(mesh):
    with ThreadPoolExecutor(3) as threads, mesh.stage.connect(mesh.stage.router) as client:
        for _ in range(3):
            threads.submit(client.call, "narrow", {"do": "hang"})
        eventually(lambda: figures_of(mesh, "narrow").queued == 2)

        scrape = Scrape(mesh.stage)

    assert scrape.by("calls_in_flight", "service") == {"narrow": 1}
    assert scrape.by("calls_queued", "service") == {"narrow": 2}


def test_shadows_and_replays_do_not_pass_for_traffic(mesh):
    router = mesh.stage.router
    mesh.stage.puppet("copied", version="2.0.0")
    router.admin.start("copied", "2.0.0", shadow=True)
    run_id = mesh.invoke("chief", nested("copied")).run_id
    eventually(lambda: router.admin.status("copied").shadow.compared)
    router.runs.replay(run_id)

    scrape = Scrape(mesh.stage)

    assert scrape.by("calls_total", "version", service="copied") == {"1.0.0": 1}
    assert scrape.by("calls_total", "version", service="chief") == {"1.0.0": 1}
    shadows = scrape.by("shadow_attempts_total", "service version")
    assert shadows == {"copied 2.0.0": 1, "chief 1.0.0": 1}
    assert scrape.by("weight_ratio", "version", service="copied") == {"1.0.0": 1}


def test_a_frozen_service_does_not_hold_up_a_scrape_and_shows_what_it_last_said(mesh):
    def emitted():
        return Scrape(mesh.stage).by("service_metric", "service", name="emitted")

    mesh.call("picky", {"events": 3})
    eventually(lambda: emitted() == {"picky": 3})

    mesh.puppets["picky"].freeze()
    try:
        assert emitted() == {"picky": 3}
    finally:
        mesh.puppets["picky"].thaw()


def test_figures_take_a_scope_that_reads(mesh):
    stage, token = mesh.stage, mesh.stage.keys.token

    def as_holder_of(scope):
        return Admin(mesh.address, token=token(scope), ca=stage.keys.ca)

    assert metrics.get(stage, "").status_code == 401
    assert metrics.get(stage, token("call:*")).status_code == 403
    assert metrics.get(stage, token("metrics:read")).status_code == 200
    assert failure(as_holder_of("call:*").figures).reason == "FORBIDDEN"
    assert as_holder_of("metrics:read").figures().services
    assert failure(as_holder_of("metrics:read").rollouts).reason == "FORBIDDEN"
