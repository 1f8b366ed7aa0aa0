import json

import pytest

from support.applications import ALLOW_LOOPBACK, site, start
from support.provider import in_order
from support.stage import failure

ANALYSIS = {"summary": "It predicts the tides.", "technologies": ["Python", "Redis"]}


@pytest.fixture(scope="module")
def analyse(shared_stage, provider):
    mesh = start(shared_stage, "repo_analyser", provider.url, **ALLOW_LOOPBACK)
    assert "warning" not in shared_stage.router.log
    with site(shared_stage.folder / "sample") as url:
        yield lambda name="README.md": mesh.call("analyse_repo", {"url": f"{url}/{name}"})


def test_a_reply_of_the_wrong_shape_is_corrected(analyse, provider):
    provider.script = in_order('{"summary": "Tides.", "technologies": "all"}', json.dumps(ANALYSIS))

    output = analyse()

    assert output.pop("source").endswith("/README.md")
    assert output == ANALYSIS | {"truncated": False}
    assert "with FastAPI" in provider.requests[0]["messages"][-1]["content"]


def test_one_that_is_never_corrected_does_not_reach_the_caller(analyse, provider):
    provider.script = in_order("A fine project.")

    assert failure(analyse).reason == "INVALID_OUTPUT"


def test_a_long_readme_is_cut_and_says_so(analyse, provider, shared_stage):
    provider.script = in_order(json.dumps(ANALYSIS))
    shared_stage.write("sample/long.md", "Tides. " * 10_000)

    assert analyse("long.md")["truncated"]
    assert provider.requests[0]["messages"][-1]["content"].count("Tides. ") == 6000 // 7


def test_a_missing_readme_costs_no_tokens(analyse, provider):
    assert failure(analyse, "absent.md").reason == "NOT_FOUND"
    assert not provider.requests
