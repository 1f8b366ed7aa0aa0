import pptx
import pytest

from support.applications import start
from support.provider import in_order, refuse


@pytest.fixture(scope="module")
def mesh(shared_stage, provider):
    mesh = start(shared_stage, "sales_report", provider.url)
    assert "warning" not in shared_stage.router.log
    return mesh


@pytest.fixture
def report(shared_stage):
    (report := shared_stage.folder / "data/report.pptx").unlink(missing_ok=True)
    return report


def shapes(report):
    return [shape for slide in pptx.Presentation(report).slides for shape in slide.shapes]


def charts(report):
    plots = (shape.chart.plots[0] for shape in shapes(report) if shape.has_chart)
    return [dict(zip(plot.categories, plot.series[0].values, strict=True)) for plot in plots]


def test_a_messy_sheet_becomes_slides_with_its_true_figures(mesh, provider, report):
    provider.script = in_order("North led.")

    output = mesh.call("sales_report", {"path": "sales.csv"})

    regions, months = charts(report)
    assert (output["slides"], output["total"]) == ("report.pptx", 11202.3)
    assert regions == {"North": 6339.5, "South": 3220, "West": 1642.8}
    assert list(months.values()) == [3697.9, 3432.4, 4072], "the sheet's own subtotals"
    texts = [shape.text for shape in shapes(report) if shape.has_text_frame]
    assert {"North led.", "\n".join(output["notes"])} <= set(texts)
    assert "best region was North" in provider.requests[0]["messages"][-1]["content"]


def test_regions_that_look_alike_are_pointed_out(mesh, shared_stage):
    rows = "Date,Region,Amount\n2025-01-31,North,1\n2025-02-28,NORTH,2\n"
    shared_stage.write("data/typed.csv", rows)

    assert "look alike" in mesh.call("sales_report", {"path": "typed.csv"})["notes"][0]


@pytest.mark.parametrize(
    ("path", "why"), [("unclear.csv", "hints.date_order"), ("absent.csv", "'absent.csv'")]
)
def test_when_cleaning_fails_the_rest_is_skipped(mesh, report, path, why):
    with mesh.stream("sales_report", {"path": path}) as stream:
        steps = {event.data["step"]: event.data["status"] for event in stream}

    assert steps == {"clean": "failed", "explain": "succeeded"}
    assert why in stream.reply.output["skipped_because"]
    assert not report.exists()


def test_the_hint_settles_it_and_the_figures_need_no_model(mesh, provider, report):
    provider.script = in_order(refuse(503))

    output = mesh.call("sales_report", {"path": "unclear.csv", "hints": {"date_order": "dmy"}})

    assert output["summary"] == "The model gave no summary."
    assert list(charts(report)[-1].values()) == [2200, 840]
