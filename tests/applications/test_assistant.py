import pytest

from support.applications import start
from support.provider import in_order


@pytest.fixture(scope="module")
def ask(shared_stage, provider):
    mesh = start(shared_stage, "assistant", provider.url)
    assert "warning" not in shared_stage.router.log
    return lambda message: mesh.call("assistant", {"message": message})


def test_the_sources_are_the_passages_that_the_model_was_shown(ask, provider):
    provider.script = in_order("Two weeks, says invented.md.")

    output = ask("How long may I keep a tool?")

    best, prompt = output["sources"][0], provider.requests[0]["messages"][-1]["content"]
    assert (output["agent"], output["answer"]) == ("docs_agent", "Two weeks, says invented.md.")
    assert (best["path"], best["line"]) == ("docs/borrowing.md", 5)
    assert all(source["text"] in prompt for source in output["sources"])


def test_a_question_about_code_is_answered_from_the_function(ask, provider):
    provider.script = in_order('{"name": "late_fee"}', "It charges by the day.")

    output = ask("What does the function late_fee do?")

    assert (output["agent"], output["answer"]) == ("code_agent", "It charges by the day.")
    assert [(each["path"], each["line"]) for each in output["sources"]] == [("src/loans.py", 13)]
    assert "return min(2 *" in provider.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("question", "words", "requests"),
    [("Who won the cup?", "say nothing", 0), ("What is the class Basket?", "no such name", 1)],
)
def test_with_nothing_found_the_model_writes_no_answer(ask, provider, question, words, requests):
    provider.script = in_order('{"name": "Basket"}')

    output = ask(question)

    assert words in output["answer"]
    assert (output["sources"], len(provider.requests)) == ([], requests)
