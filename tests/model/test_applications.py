"""The applications on a real model, at the llama.cpp server that SKILLWAY_TEST_MODEL_URL names."""

import os

import pytest

from support.applications import ALLOW_LOOPBACK, site, start

URL = os.environ.get("SKILLWAY_TEST_MODEL_URL", "")

pytestmark = pytest.mark.skipif(
    not URL, reason="set SKILLWAY_TEST_MODEL_URL to a llama.cpp server's /v1"
)


def test_the_assistant(stage):
    mesh = start(stage, "assistant", URL)

    docs = mesh.call("assistant", {"message": "How long may I keep a tool?"})
    code = mesh.call("assistant", {"message": "What does the function late_fee do?"})

    assert "14 days" in docs["answer"]
    assert "2 euros" in code["answer"]
    assert code["sources"][0]["path"] == "src/loans.py"


def test_the_sales_report(stage):
    output = start(stage, "sales_report", URL).call("sales_report", {"path": "sales.csv"})

    assert "North" in output["summary"]
    assert (stage.folder / "data" / output["slides"]).exists()


def test_the_diagnosis(stage):
    output = start(stage, "diagnosis", URL).call("diagnose", {"machine": "pump-1"})

    assert "grease" in output["advice"]
    assert "quoted_because" not in output


def test_the_repository_analyser(stage):
    mesh = start(stage, "repo_analyser", URL, **ALLOW_LOOPBACK)

    with site(stage.folder / "sample") as url:
        output = mesh.call("analyse_repo", {"url": f"{url}/README.md"})

    assert "tides" in output["summary"]
    assert {"Python", "PostgreSQL"} <= set(output["technologies"])
