"""write_report lays out every format, and no text of the caller's becomes markup or a formula."""

import base64
import io

import lxml.html
import openpyxl
import pptx
import pytest
from lxml import etree
from markdown_it import MarkdownIt

from skillway import MeshError, testing
from skillway.errors import Blame
from skillway_skills.restore_files import restore_files
from skillway_skills.write_report import write_report

TRICKY = [
    "=1+1",
    "{=A1}",
    "<script>alert(1)</script>",
    "[a](http://example.test) | **b** `c` &amp; \\",
    "# 1. 茶",
    "1. one",
    "- two",
    "{{ 7 * 7 }} $\\x$",
]
TABLE = {"columns": ["=name", "<b>n</b>"], "rows": [[text, n] for n, text in enumerate(TRICKY)]}
SECTION = {"heading": TRICKY[3], "text": "\n".join(TRICKY), "table": TABLE, "chart": {}}


@pytest.fixture
def write(tmp_path):
    def write(path, *sections):
        input = {"path": path, "title": TRICKY[2], "sections": sections or [SECTION]}
        return testing.run(write_report, input, settings={"root": tmp_path}).output

    return write


def test_a_list_of_texts_is_a_paragraph_each(write, tmp_path):
    write("r.html", SECTION | {"text": TRICKY})

    check_page((tmp_path / "r.html").read_text())


def texts(page, tag):
    return [element.text_content() for element in page.iter(tag)]


def check_page(html):
    page = lxml.html.document_fromstring(html)
    assert texts(page, "h1") + texts(page, "h2") == TRICKY[2:4]
    assert [text for text in texts(page, "p") if text] == TRICKY
    assert texts(page, "th") == TABLE["columns"]
    assert texts(page, "td") == [str(cell) for row in TABLE["rows"] for cell in row]
    assert not list(page.iter("script", "a", "b", "strong", "code", "li"))
    return page.find(".//img").get("src")


def check_image(svg):
    image = etree.fromstring(svg)
    assert not list(image.iter("{*}script", "{*}b", "{*}a"))
    assert "<b>n</b>" in image.itertext()


def test_markdown_has_its_charts_beside_it_and_a_restore_removes_both(write, tmp_path):
    report = write("out/my report.md")

    assert report["files"] == ["out/my report.md", "out/my report-chart-1.svg"]
    page, image = ((tmp_path / name).read_text() for name in report["files"])
    assert check_page(MarkdownIt().enable("table").render(page)) == "my%20report-chart-1.svg"
    check_image(image.encode())
    testing.run(restore_files, {"run_id": report["run_id"]}, settings={"root": tmp_path})
    assert not (tmp_path / "out").exists()


def test_html_is_one_file(write, tmp_path):
    assert write("r.html")["files"] == ["r.html"]

    source = check_page((tmp_path / "r.html").read_text())
    check_image(base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")))


def cells_of(workbook):
    sheet = openpyxl.load_workbook(workbook).active
    assert {cell.data_type for row in sheet for cell in row} == {"s", "n"}, "and no formula"
    assert not any(cell.hyperlink for row in sheet for cell in row)
    return [list(row) for row in sheet.values]


def test_a_workbook_has_numbers_text_and_a_chart(write, tmp_path):
    write("r.xlsx", SECTION, SECTION)

    assert cells_of(tmp_path / "r.xlsx")[-9:] == [TABLE["columns"], *TABLE["rows"]]
    charts = [len(sheet._charts) for sheet in openpyxl.load_workbook(tmp_path / "r.xlsx")]
    assert charts == [1, 1]


def test_slides_have_a_chart_whose_workbook_holds_no_formula(write, tmp_path):
    write("r.pptx")

    title, text, chart, table = (
        list(slide.shapes) for slide in pptx.Presentation(tmp_path / "r.pptx").slides
    )
    assert (title[0].text, text[1].text) == (TRICKY[2], SECTION["text"])
    assert [row.cells[0].text for row in table[1].table.rows] == ["=name", *TRICKY]
    assert list(chart[1].chart.plots[0].categories) == TRICKY
    workbook = chart[1].chart.part.chart_workbook.xlsx_part.blob
    assert cells_of(io.BytesIO(workbook)) == [[None, "<b>n</b>"], *TABLE["rows"]]


def test_a_long_table_goes_on_over_several_slides(write, tmp_path):
    write("r.pptx", {"heading": "h", "table": {"rows": [{"n": n} for n in range(30)]}})

    _, *slides = pptx.Presentation(tmp_path / "r.pptx").slides
    assert [len(slide.shapes[1].table.rows) for slide in slides] == [13, 13, 7]


@pytest.mark.parametrize("suffix", ["md", "html", "xlsx", "pptx"])
def test_every_chart_takes_gaps_zeros_and_control_characters(write, tmp_path, suffix):
    rows = [{"k": "a\0\x1b", "gap": None, "zero": 0, "n": 1.5}, {"k": None, "zero": 0, "n": None}]
    sections = [
        {"heading": "", "table": {"rows": rows}, "chart": {"kind": kind, "y": [y]}}
        for kind, y in [("bar", "gap"), ("line", "zero"), ("pie", "n")]
    ]

    files = write(f"r.{suffix}", *sections)["files"]

    assert len(files) == (4 if suffix == "md" else 1)
    assert all((tmp_path / name).stat().st_size for name in files)


@pytest.mark.parametrize(
    ("path", "section", "complaint"),
    [
        ("r.docx", {}, "must end in"),
        ("../r.md", {}, "outside the root"),
        ("r.md", {"chart": {}}, "needs a `table`"),
        ("r.md", {"table": TABLE, "chart": {"y": ["=name"]}}, "holds text"),
        ("r.md", {"table": TABLE, "chart": {"x": "nam"}}, "no column 'nam'"),
        ("r.md", {"table": {"rows": [{"k": "a", "n": -1}]}, "chart": {"kind": "pie"}}, "zero"),
        ("r.xlsx", {"text": "x" * 40_000}, "32,767 characters"),
        ("r.pptx", {"table": {"rows": [{"n": 1}] * 5000}}, "over 200 slides"),
    ],
)
def test_a_report_that_cannot_be_made_says_why(write, tmp_path, path, section, complaint):
    with pytest.raises(MeshError, match=complaint) as caught:
        write(path, {"heading": "h", **section})

    assert caught.value.blame is Blame.CALLER
    assert not list(tmp_path.iterdir())
