import json

import pytest

from skillway import Effects, SetupError, skill, testing
from skillway_agents.agent_factory import agent_factory
from skillway_agents.definitions import load_definitions
from skillway_agents.dispatcher import dispatcher
from skillway_agents.refine_prompt import refine_prompt
from skillway_agents.summarizer import summarizer, summary_merger
from skillway_skills.text_splitter import text_splitter
from skillway_skills.word_count import word_count
from support.scripted import Scripted, tool_call
from support.stage import failure


def first_words(request):
    return " ".join(
        part.split()[0] for part in request["messages"][-1]["content"].split("\n\n") if part
    )


def test_the_summarizer_merges_the_summaries_of_its_chunks_through_another_agent():
    text = "\n\n".join(f"part{number} " + "word " * 30 for number in range(5))
    stand_ins = {
        "text_splitter": text_splitter,
        "model": Scripted(first_words),
        "summary_merger": lambda summaries, **_: {"summary": "+".join(summaries)},
    }
    options = {"stand_ins": stand_ins, "settings": {"model": "model", "chunk_chars": 200}}

    outcome = testing.run(summarizer, {"text": text}, **options)

    assert outcome.output == {"summary": "part0+part1+part2+part3+part4"}
    assert not outcome.events, "the parts' summaries would come interleaved"
    assert testing.run(summarizer, {"text": "Short text."}, **options).output == {
        "summary": "Short"
    }
    assert "empty" in failure(testing.run, summarizer, {"text": " "}, **options).message


def test_the_merger_works_in_rounds_even_if_summaries_do_not_get_shorter():
    model = Scripted("x" * 500)
    settings = {"model": "model", "chunk_chars": 200}

    testing.run(
        summary_merger,
        {"summaries": ["y" * 500] * 8},
        stand_ins={"model": model},
        settings=settings,
    )

    assert len(model.requests) == 4 + 2 + 1


@pytest.mark.parametrize(
    ("message", "choice", "chosen"),
    [
        ("Where is this BUG?", None, "coder"),
        ("这段代码有问题", None, "coder"),
        ("How do I debug my life?", "writer", "writer"),
        ("Hm.", "none of these", "anyone"),
    ],
)
def test_the_dispatcher_goes_by_rules_then_the_model_then_its_default(message, choice, chosen):
    model = Scripted(json.dumps({"agent": choice}))
    agents = {name: {"answer": f"from {name}"} for name in ("coder", "writer", "anyone")}
    settings = {
        "rules": [{"keywords": ["bug", "代码"], "agent": "coder"}],
        "model": "model",
        "agents": ["coder", "writer"],
        "default": "anyone",
    }

    outcome = testing.run(
        dispatcher, {"message": message}, stand_ins={"model": model, **agents}, settings=settings
    )

    assert outcome.output == {"agent": chosen, "answer": f"from {chosen}"}
    assert len(model.requests) == (choice is not None)


def test_a_dispatcher_that_cannot_choose_says_so():
    rules = {"rules": [{"keywords": "bug", "agent": "coder"}]}

    assert failure(testing.run, dispatcher, {"message": "Hi."}, settings=rules).reason == "NO_AGENT"
    with pytest.raises(SetupError, match="give `rules`"):
        testing.run(dispatcher, {"message": "Hi."})


@skill(effects=Effects.SIDE_EFFECTS)
def send(text: str) -> bool:
    return True


def design(**changes):
    fields = {"name": "counter", "description": "Counts.", "system_prompt": "Count {{ 7 * 7 }}: no"}
    return json.dumps({**fields, "uses": ["word_count", "send"], "message": "a b", **changes})


def make(model, **input):
    return testing.run(
        agent_factory,
        {"description": "Count words.", **input},
        stand_ins={"model": model, "word_count": word_count, "send": send},
        settings={"model": "model", "allowed": ["word_count", "send"]},
    )


def test_the_factory_writes_an_agent_within_its_allowed_list_and_tries_it(tmp_path):
    model = Scripted(design(uses=["shell"]), design(), tool_call("word_count", text="a b"), "Two.")

    made = make(model).output

    assert "must be one of" in model.requests[1]["messages"][-1]["content"]
    assert (made["output"], model.told()) == ({"answer": "Two."}, ['{"words":2}'])
    assert model.told("system") == ["Count {{ 7 * 7 }}: no"]
    (tmp_path / "made.yaml").write_text(made["yaml"])
    saved = load_definitions(str(tmp_path / "made.yaml"))["counter"]
    assert saved.contract.uses == ("model", "word_count", "send", "memory")


@pytest.mark.parametrize(("input", "sends"), [({}, 0), ({"message": "Send it."}, 1)])
def test_a_trial_has_side_effects_only_on_a_message_of_the_callers(input, sends):
    outcome = make(Scripted(design(), tool_call("send", text="x"), "Done."), **input)

    assert [each.name for each in outcome.calls].count("send") == sends


def test_refine_prompt_fills_a_template_and_marks_what_is_not_stated():
    filled = {"slots": {"dish": "{{ soup }}", "guests": " "}, "questions": ["For how many?"]}
    model = Scripted('{"template": "menu"}', json.dumps(filled))
    settings = {"model": "model", "templates": {"menu": "Cook {{ dish }} for {{ guests }}."}}
    options = {"stand_ins": {"model": model}, "settings": settings}

    assert testing.run(refine_prompt, {"request": "soup?"}, **options).output == {
        "prompt": "Cook {{ soup }} for (not stated).",
        "template": "menu",
        "questions": ["For how many?"],
    }
    unknown = failure(testing.run, refine_prompt, {"request": "x", "template": "cod"}, **options)
    assert "Did you mean 'code'" in unknown.message
