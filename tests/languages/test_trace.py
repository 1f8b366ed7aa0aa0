"""One trace covers a run across processes and languages."""

import pytest

from languages.examples import BUILD_TIMEOUT
from support.collector import Collector, outline, traceparent
from support.provider import Provider
from support.stage import SUPPORT

pytestmark = pytest.mark.timeout(BUILD_TIMEOUT + 60)
TRACE_ID = "0af7651916cd43dd8448eb211c80319c"


def test_an_agent_its_model_call_and_a_go_skill_make_one_trace(go, stage):
    with Collector().serving() as collector, Provider(lambda _: "hi") as provider:
        stage.env |= collector.env()
        skill = go.serve(stage, OTEL_SERVICE_NAME="spell")
        services = {"model": provider.service(), "asker": {"run": f"{SUPPORT}/asking.py"}}
        config = {"services": services, "discovery": {"addresses": skill.address}}
        stage.write("skillway.yaml", str(config))
        client = stage.dev()
        stage.wait_for(skill)

        client.call("asker", {"question": "Why?", "spell": True}, traceparent=traceparent(TRACE_ID))

        for each in stage.router, skill:  # Which send all that they have left.
            each.process.terminate()
            assert each.process.wait(30) == 0

    assert {span.trace_id for span in collector.spans} == {TRACE_ID}
    assert outline(collector.spans) == [
        "skillway-router: call asker",
        "  skillway-router: attempt asker",
        "    asker: invoke_agent asker",
        "      skillway-router: call model",
        "        skillway-router: attempt model",
        "          model: serve model",
        "            model: chat fake",
        "      asker: own work",
        "        skillway-router: call spell",
        "          skillway-router: attempt spell",
        "            spell: skillway.v1.Service/Invoke",
    ]
