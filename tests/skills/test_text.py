"""`parse_json` and `render_markdown`."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillway import SkillError, testing
from skillway.errors import Blame
from skillway_skills.parse_json import parse_json
from skillway_skills.render_markdown import render_markdown
from support.stage import failure

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text("a泵 \n\"'\\{]:,/"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab "), inner, max_size=3),
    max_leaves=6,
)


def parse(text, **input):
    return testing.run(parse_json, {"text": text, **input}).output


def render(text, **settings):
    return testing.run(render_markdown, {"text": text}, settings=settings).output["html"]


@given(VALUES)
def test_valid_json_needs_no_repair(value):
    assert parse_json(json.dumps(value)).model_dump() == {"value": value, "repairs": []}


@pytest.mark.parametrize(
    ("text", "value", "repairs"),
    [
        ('Here\'s the answer [1]:\n```json\n{"a": "}"}\n```', {"a": "}"}, ["Left out"]),
        ('{"a": [1, 2,],}', {"a": [1, 2]}, ["trailing comma"]),
        (
            "{'a': 'it\\'s', 'b': None, 'c': True}",
            {"a": "it's", "b": None, "c": True},
            ["quoting", "Python"],
        ),
        (
            '{id: "007" // it\'s the code\n 名: 1e3}',
            {"id": "007", "名": 1000},
            ["missing comma", "Quoted a key", "comments"],
        ),
        ('So: ["one\ntwo"]', ["one\ntwo"], ["Left out", "quoting"]),
    ],
)
def test_a_repair_is_reported_and_can_be_forbidden(text, value, repairs):
    output = parse(text)

    assert output["value"] == value
    assert all(part in note for part, note in zip(repairs, output["repairs"], strict=True))
    assert "line 1 column" in failure(parse, text, repair=False).message


@given(VALUES, st.data())
def test_json_that_is_cut_off_is_never_completed(value, data):
    whole = json.dumps({"a": value})

    with pytest.raises(SkillError) as raised:
        parse_json(whole[: data.draw(st.integers(1, len(whole) - 1))])

    assert raised.value.reason == "TRUNCATED"


@given(VALUES)
def test_a_repair_changes_no_value(value):
    for text in (repr([value]), f"[{json.dumps(value)},]"):
        assert parse_json(text).value == [value]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no object or array"),
        ('{"a": }', "a guess"),
        ('{"a": 007}', "007"),
        ('{"a": tru}', "tru"),
        ("[1, 2, ...]", "..."),
        ("[1,,2]", "a guess"),
        ("[1 200]", "a guess"),
        (r'["C:\dir"]', "escape"),
        ('{"a": 1, "a": 2}', "twice"),
        ("{a: 1, a: 2}", "twice"),
        ('{"a": 1} {"a": 2}', "2 objects"),
        ('"a": {"b": 1}}', "closes nothing"),
        ("[NaN]", "finite"),
        ("[1e999]", "finite"),
        ('["\\ud800"]', "surrogate"),
        pytest.param("[" * 61 + "]" * 61, "deeper than 60", id="deep"),
        pytest.param("[" * 9999, "deeper than 60", id="deeper"),
        pytest.param("9" * 9999, "digits", id="digits"),
    ],
)
def test_what_would_be_a_guess_is_refused(text, cause):
    error = failure(parse, text)

    assert (error.reason, error.blame) == ("INVALID_JSON", Blame.CALLER)
    assert cause in error.message


def test_markdown_is_rendered():
    html = render("# 泵\n\n**注意：**~~old~~\n\n| a |\n| -: |\n| 007 |\n\n```py\nx < 1\n```")

    for part in (
        "<h1>泵</h1>",
        "<strong>注意：</strong><del>old</del>",
        '<td align="right">007</td>',
        '<code class="language-py">x &lt; 1',
    ):
        assert part in html


def test_html_stays_text_and_links_cannot_run_code():
    html = render("List<String> <script>go()</script> [a](javascript:go()) [b](ms-word:x)")

    assert "List&lt;String&gt; &lt;script&gt;go()&lt;/script&gt;" in html
    assert "javascript" not in html
    assert "ms-word" not in html


def test_images_load_only_if_allowed():
    text = "![chart](https://site.test/?data)"

    assert render(text) == '<p><img alt="chart"></p>\n'
    assert 'src="https://site.test/?data"' in render(text, images=True)


def test_markdown_that_expands_hugely_is_refused():
    table = "a|" * 20_000 + "\n" + "-|" * 20_000 + "\n" + "a\n" * 20_000

    error = failure(render, table)

    assert error.reason in ("TOO_LARGE", "TIMED_OUT")
    assert error.blame is Blame.CALLER
