import pytest

from support.applications import start
from support.provider import in_order, refuse
from support.stage import eventually

PUMP = {"machine": "pump-1"}


@pytest.fixture(scope="module")
def mesh(shared_stage, provider):
    mesh = start(shared_stage, "diagnosis", provider.url)
    assert "warning" not in shared_stage.router.log
    return mesh


@pytest.fixture(params=["1.0.0", "2.0.0"])
def diagnose(mesh, request):
    return lambda input: mesh.call("diagnose", input, version=request.param)


def test_the_latest_alarm_leads_through_the_sheet_to_a_page_of_the_manual(diagnose, provider):
    provider.script = in_order("Grease it.")

    output = diagnose(PUMP)

    assert output["fault"] == {"code": "E23", "meaning": "Bearing overheating", "severity": "stop"}
    assert (output["advice"], output["source"]) == ("Grease it.", {"path": "manual.pdf", "page": 3})
    assert "15 g of grease" in provider.requests[0]["messages"][-1]["content"]


def test_when_the_model_is_down_the_manual_is_quoted(diagnose, provider):
    provider.script = in_order(refuse(503, "Loading."))

    output = diagnose(PUMP)

    assert "15 g of grease" in output["advice"]
    assert "Loading." in output["quoted_because"]


@pytest.mark.parametrize(
    ("machine", "words"), [("pump-3", "leaves this fault out"), ("' or ''='", "No alarm")]
)
def test_what_the_records_lack_is_not_guessed(diagnose, provider, machine, words):
    assert words in diagnose({"machine": machine})["advice"]
    assert not provider.requests


def test_a_canary_of_the_workflow_becomes_stable(mesh, shared_stage, provider):
    provider.script = in_order("Grease it.")
    admin = shared_stage.router.admin
    assert "past_repairs" not in mesh.call("diagnose", PUMP)

    admin.start("diagnose", "2.0.0")
    eventually(lambda: mesh.call("diagnose", PUMP) and admin.status("diagnose").stable == "2.0.0")

    repairs = mesh.call("diagnose", PUMP)["past_repairs"]
    assert [each["done"] for each in repairs] == ["2024-11-25", "2024-06-11"]
