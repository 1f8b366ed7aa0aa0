"""A real Prometheus scrapes a router, with a token and TLS, and runs what `monitoring/` ships."""

import json
import math
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from support import metrics
from support.keys import secure
from support.provider import Provider
from support.stage import SUPPORT, Process, eventually, failure, free_port

MONITORING = Path(__file__).parents[2] / "monitoring"
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (shutil.which("prometheus") and shutil.which("promtool")),
        reason="it needs prometheus and promtool, which Debian's package `prometheus` has",
    ),
]


class Prometheus(Process):
    def __init__(self, stage, keys):
        job = {
            "job_name": "skillway",
            "scheme": "https",
            "tls_config": {"ca_file": str(keys.ca)},
            "authorization": {"credentials": keys.token("metrics:read")},
            "static_configs": [{"targets": [stage.router.http_address]}],
        }
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(MONITORING / "alerts.yaml")],
            "scrape_configs": [job],
        }
        file, self._address = (
            stage.write("prometheus.yaml", json.dumps(config)),
            f"127.0.0.1:{free_port()}",
        )
        options = [f"--config.file={file}", f"--web.listen-address={self._address}"]
        super().__init__(
            stage, lambda home: ["prometheus", *options, f"--storage.tsdb.path={home}/data"]
        )
        eventually(lambda: "ready to receive web requests" in self.log)

    def get(self, path, **parameters):
        url = f"http://{self._address}/api/v1/{path}"
        return httpx.get(url, params=parameters, trust_env=False).raise_for_status().json()["data"]

    def query(self, expression, by="service"):
        results = self.get("query", query=expression)["result"]
        return {each["metric"].get(by): float(each["value"][1]) for each in results}


@pytest.fixture(scope="module")
def prometheus(shared_stage):
    stage, keys = shared_stage, secure(shared_stage)
    with Provider() as provider:
        services = {"model": provider.service(), "asker": {"run": f"{SUPPORT}/asking.py"}}
        routes = {"flaky": {"fallback": ["leaf"], "breaker": {"cooldown": 600}}}
        stage.write(
            "skillway.yaml", json.dumps({"services": services, "routes": routes, **keys.config})
        )
        client = stage.dev()
        flaky, *_ = stage.puppets("flaky", "leaf", ("leaf", {"version": "2.0.0"}))
        flaky.behave("raise")
        prometheus = Prometheus(stage, keys)
        eventually(lambda: prometheus.query("skillway_calls_total"))  # For rates to rise from.
        stage.router.admin.start("leaf", "2.0.0")
        stage.router.admin.abort("leaf")
        for _ in range(20):
            client.call("asker", {"question": "Why?"})
            client.call("flaky")
            client.call("leaf", {"events": 1})
            failure(client.call, "leaf", {"do": "NOT_FOUND"})
        yield prometheus


def test_its_counts_equal_the_calls_made(prometheus):
    made = {"asker": 20, "model": 20, "flaky": 20, "leaf": 40}

    eventually(lambda: prometheus.query("sum by (service) (skillway_calls_total)") == made)

    assert prometheus.query("sum by (service) (skillway_call_duration_seconds_count)") == made
    assert prometheus.query("skillway_errors_total", by="reason") == {"NOT_FOUND": 20}
    assert prometheus.query("skillway_tokens_total", by="kind") == {"input": 200, "output": 100}


@pytest.mark.parametrize("query", QUERIES)
def test_every_query_of_the_dashboard_returns_data(prometheus, query):
    query = query.replace("$__rate_interval", "5m").replace("$service", ".+")

    assert eventually(lambda: any(map(math.isfinite, prometheus.query(query).values())))


def test_the_rules_raise_the_alerts_that_are_due_and_no_others(prometheus):
    def alerts():
        labels = (each["labels"] for each in prometheus.get("alerts")["alerts"])
        return {(each["alertname"], each.get("service")) for each in labels}

    eventually(
        lambda: alerts() == {("SkillwayBreakerOpen", "flaky"), ("SkillwayRolledBack", "leaf")}
    )

    (group,) = prometheus.get("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}


def test_promtool_accepts_the_metrics_and_the_rules(prometheus, shared_stage):
    text = metrics.get(shared_stage).raise_for_status().text
    for subject in ["metrics"], ["rules", MONITORING / "alerts.yaml"]:
        done = subprocess.run(
            ["promtool", "check", *subject], input=text, capture_output=True, text=True
        )

        assert done.returncode == 0, done.stdout + done.stderr
