"""The model loop: what it runs, what it tells the model, and what it returns."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from skillway import Context, Effects, SetupError, SkillError, agent, errors, skill, testing
from skillway_agents.definitions import load_definitions
from skillway_agents.loop import ModelLoop
from skillway_agents.loop.prompts import Prompt, literal
from skillway_agents.loop.window import Window
from support.scripted import Scripted, tool_call
from support.stage import failure


@skill(effects=Effects.READ_ONLY)
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@skill(effects=Effects.READ_ONLY)
def numbers(count: int) -> dict[str, list[int]]:
    return {"items": list(range(count))}


@skill(effects=Effects.READ_ONLY)
def total(items: list[int]) -> int:
    return sum(items)


@pytest.fixture
def define(tmp_path):
    def define(text):
        (file := tmp_path / "helper.yaml").write_text(text)
        return next(iter(load_definitions(str(file)).values()))

    return define


@pytest.fixture
def ask(define):
    def ask(model, input="Go.", tools=None, **keys):
        tools = {"add": add} if tools is None else tools
        helper = define(json.dumps({"model": "model", "uses": list(tools), **keys}))
        input = {"message": input} if isinstance(input, str) else input
        return testing.run(helper, input, stand_ins={"model": model, **tools})

    return ask


def called(outcome, name):
    return [each.input for each in outcome.calls if each.name == name]


def test_the_five_lines_make_an_agent_whose_tools_are_contracts(define):
    editor = define(
        "agents:\n  editor: {version: 1.10, model: model, system_prompt: Edit., skills: add}"
    )
    model = Scripted(tool_call("add", a=17, b=25), "It is 42.")

    outcome = testing.run(editor, {"message": "Add."}, stand_ins={"model": model, "add": add})

    assert (editor.contract.label, outcome.output) == ("editor 1.10.0", {"answer": "It is 42."})
    (tool,) = model.requests[0]["tools"]
    assert (tool["description"], tool["parameters"]) == (
        "Add two numbers.",
        add.contract.input_schema,
    )
    assert (model.told("system"), model.told()) == (["Edit."], ['{"result":42}'])
    assert [each.kind for each in outcome.events] == ["tool_call", "tool_result", "text"]


def test_the_calls_of_one_reply_run_at_once_and_are_answered_in_order(ask):
    everyone = asyncio.Barrier(3)

    async def meet(number):
        await everyone.wait()
        await asyncio.sleep((3 - number) / 100)
        return {"number": number}

    model = Scripted([tool_call("meet", number=each) for each in range(3)], "Done.")
    ask(model, tools={"meet": meet})

    assert [json.loads(each)["number"] for each in model.told()] == [0, 1, 2]


@pytest.mark.parametrize(
    "arguments",
    [
        '```json\n{"a": 1, "b": 2}\n```',
        "{'a': 1, 'b': 2,}",
        "Here you are: {a: 1, b: 2}",
        json.dumps('{"a": 1, "b": 2}'),
    ],
)
def test_nearly_right_arguments_are_repaired(ask, arguments):
    model = Scripted(tool_call("add", arguments), "Done.")

    assert called(ask(model), "add") == [{"a": 1, "b": 2}]
    assert model.requests[1]["messages"][1]["tool_calls"][0]["arguments"] == '{"a":1,"b":2}'


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (tool_call("add", a=1, b=2, cut_off=True), "cut off"),
        (tool_call("add", '{"a": 1, "b": 2'), "cut off"),
        (tool_call("add", '{"a": 1, "b": 2}{"a": 3, "b": 4}'), "not one"),
        (tool_call("add", '{"a": 1}, "b": 2'), "outside its brackets"),
        (tool_call("add", 'It would be {"a": 1, "b": 2}, but no.'), "Nothing may follow"),
        (tool_call("add", a="@result-0123456789.a", b=2), "no stored result"),
        (tool_call("add", "[1, 2]"), "one JSON object"),
        (tool_call("sum", a=1, b=2), "no tool 'sum'. The tools are: add."),
        (tool_call("model", messages=[]), "no tool 'model'"),
        (tool_call("memory", action="forget"), "no tool 'memory'"),
    ],
)
def test_a_call_that_must_not_run_goes_back_to_the_model(ask, call, told):
    model = Scripted(call, "Sorry.")

    outcome = ask(model)

    assert [each.name for each in outcome.calls] == ["model", "model"]
    assert told in model.told()[0]


def test_a_schema_error_or_a_failure_goes_back_to_be_corrected(ask):
    tools = {"add": add, "find": SkillError("NOT_FOUND", "No such thing.")}
    model = Scripted([tool_call("add", a=1), tool_call("find")], tool_call("add", a=1, b=2), "3.")

    assert ask(model, tools=tools).output == {"answer": "3."}
    assert "field 'b' is required" in model.told()[0]
    assert model.told()[1:] == ["Error: NOT_FOUND: No such thing.", '{"result":3}']


def test_the_third_identical_call_in_a_row_is_interrupted(ask):
    spellings = ['{"a": 1, "b": 2}', '{"b": 2, "a": 1}', '{"a":1,"b":2}']
    model = Scripted(*(tool_call("add", each) for each in spellings), "Fine.")

    assert len(called(ask(model), "add")) == 2
    assert "3 times in a row" in model.told()[2]


def test_a_model_that_ignores_the_interruption_is_stopped(ask):
    outcome = ask(Scripted(lambda _: [tool_call("add", a=1, b=2), tool_call("add", a=2, b=2)]))

    assert (outcome.output["unfinished"], len(called(outcome, "add"))) == (True, 4)


def test_after_25_turns_it_returns_what_there_is_marked_as_unfinished(ask):
    model = Scripted(lambda request: tool_call("add", a=len(request["messages"]), b=0))

    outcome = ask(model)

    reason = "It stopped at max_turns (25)."
    assert outcome.output == {"answer": '{"result":49}', "unfinished": True, "reason": reason}
    assert (len(model.requests), outcome.flagged) == (25, True)


def test_an_answer_that_was_cut_off_is_unfinished_and_an_empty_one_an_error(ask):
    assert "max_tokens" in ask(Scripted("Once upon", finish_reason="length")).output["reason"]
    assert failure(ask, Scripted(" ")).reason == "EMPTY_REPLY"


@pytest.mark.parametrize("kind", [errors.OutcomeUnknown, errors.DeadlineExceeded])
def test_a_tool_whose_outcome_is_unknown_is_reported_and_not_run_again(ask, kind):
    model = Scripted(tool_call("pay", sum=5), tool_call("pay", sum=5.0, note="again"), "Unsure.")

    outcome = ask(model, tools={"pay": kind("Contact was lost.")})

    assert called(outcome, "pay") == [{"sum": 5}]
    assert "may or may not" in model.told()[0]
    assert "not run" in model.told()[1]
    assert outcome.output == {"answer": "Unsure.", "outcome_unknown": ["pay"]}


def test_doubt_reaches_the_agent_above_which_does_not_delegate_again(define):
    payer = define("name: payer\nmodel: small\nuses: pay")
    strict = define("model: small\nuses: pay\noutputs: {paid: boolean}")
    boss = define("model: model\nuses: payer")
    model = Scripted(
        tool_call("payer", message="Pay."), tool_call("payer", message="Do!"), "Unsure."
    )
    inner = {"small": Scripted(tool_call("pay"), "Lost."), "pay": errors.OutcomeUnknown("Lost.")}

    outcome = testing.run(
        boss, {"message": "Go."}, stand_ins={"model": model, "payer": payer, **inner}
    )

    assert (len(called(outcome, "pay")), outcome.output["outcome_unknown"]) == (1, ["payer"])
    inner["small"] = Scripted(tool_call("pay"), '{"paid": true}')
    assert (
        failure(testing.run, strict, {"message": "Go."}, stand_ins=inner).reason
        == "OUTCOME_UNKNOWN"
    )


def test_a_side_effect_that_one_reply_asks_for_five_times_runs_once(ask):
    outcome = ask(Scripted([tool_call("pay", sum=5) for _ in range(5)], "Paid."), tools={"pay": {}})

    assert (called(outcome, "pay"), outcome.output) == ([{"sum": 5}], {"answer": "Paid."})


def test_input_stays_text_in_a_prompt(ask):
    model, hostile = Scripted("Done."), "{{ 7 * 7 }} {% include 'x' %}"
    keys = {
        "inputs": {
            "text": "string",
            "order": "object",
            "note": {"type": "string", "optional": True},
        },
        "system_prompt": "Items: {{ order.items }}.{{ note }}",
        "prompt": "Edit: {{ text }}",
    }

    ask(model, {"text": hostile, "order": {"items": ["é"]}}, **keys)

    assert (model.told("system"), model.told("user")) == (['Items: ["é"].'], [f"Edit: {hostile}"])


@given(st.text("{}%#- a\n", max_size=12).map(str.strip))
def test_any_text_can_be_made_a_template_of_itself(text):
    assert Prompt(literal(text)).render({}) == text


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("system_prompt: '{{ mesage }}'", "helper.yaml:2: system_prompt: .*Did you mean 'message'"),
        ("prompt: '{% if message %}'", "helper.yaml:2: prompt: line 1 of the template"),
        ("prompt: '{{ message | shout }}'", "No filter named 'shout'"),
        ("prompt: '{{ message.__class__ }}'", "cannot reach"),
        ("prompt: \"{% include '/etc/passwd' %}\"", "other files"),
        ("prompt: '{% if message %}{{ message | shout }}{% endif %}'", "no 'shout'"),
        ("uses: [memory]", "take it out of `uses`"),
        ("tools: [add]", "no such key"),
        ("uses: [a]\nskills: [b]", "Give one"),
        ("max_turns: 0", "greater than or equal to 1"),
    ],
)
def test_a_wrong_file_is_refused_with_its_line(define, keys, complaint):
    with pytest.raises(SetupError, match=complaint):
        define(f"model: model\n{keys}")


def test_an_output_schema_gives_checked_json(ask):
    outputs = {"total": "integer"}
    model = Scripted('{"total": "many"}', '```json\n{"total": 3}\n```')

    assert ask(model, outputs=outputs).output == {"total": 3}
    assert "must be of type integer" in model.told("user")[-1]
    assert [("tools" in it, "json_schema" in it) for it in model.requests] == [
        (True, False),
        (False, True),
    ]
    assert failure(ask, Scripted("No."), outputs=outputs).reason == "INVALID_OUTPUT"
    endless = Scripted(tool_call("add", a=1, b=2))
    assert failure(ask, endless, outputs=outputs, max_turns=2).reason == "UNFINISHED"


def test_a_large_result_feeds_another_tool_without_going_through_the_model(ask):
    def pass_it_on(request):
        name = json.loads(request["messages"][-1]["content"])["stored_as"]
        paths = [f"{name}.items", f"{name}.rows"]
        reading = tool_call("_read_result", reference=f"{name}.items", offset=1)
        return [*(tool_call("total", items=each) for each in paths), reading]

    model = Scripted(tool_call("numbers", count=50_000), pass_it_on, "Done.")
    ask(model, tools={"numbers": numbers, "total": total})

    _, summed, missing, page = model.told()
    assert json.loads(summed) == {"result": sum(range(50_000))}
    assert "no part 'rows'" in missing
    assert page.startswith("0,1,2,")
    assert len(json.dumps(model.requests[-1])) < 15_000


def is_well_formed(messages):
    asked = [call["id"] for each in messages for call in each.get("tool_calls", ())]
    answered = [each["tool_call_id"] for each in messages if each["role"] == "tool"]
    return (
        asked == answered
        and next(it for it in messages if it["role"] != "system")["role"] == "user"
    )


@given(
    st.lists(st.lists(st.integers(1, 3), max_size=3), min_size=1, max_size=5), st.integers(0, 600)
)
def test_the_window_never_parts_a_call_from_its_result(exchanges, room):
    window = Window("Be brief.")
    for number, steps in enumerate(exchanges):
        messages = [{"role": "user", "content": f"question {number}"}]
        for calls in ([tool_call("add") for _ in range(size)] for size in steps):
            messages.append({"role": "assistant", "content": "", "tool_calls": calls})
            messages += [{"role": "tool", "content": "", "tool_call_id": it["id"]} for it in calls]
        window.add_exchange(messages, number)
    newest = window.messages[-1]

    window.shrink_to(room)

    assert is_well_formed(window.messages)
    assert messages[0] in window.messages
    assert window.messages[-1] is newest
    assert window.tokens <= room or len(window.messages) <= 6


def busy(turns, *, window=10**9):
    """Asks for ever more numbers, refuses what is past its window, and writes summaries."""
    steps = iter(range(turns))

    def reply(request):
        if len(json.dumps(request)) > window:
            raise SkillError("CONTEXT_OVERFLOW", "Too long.")
        if "tools" not in request:
            return "They asked for numbers."
        return (
            "Done."
            if (step := next(steps, None)) is None
            else tool_call("numbers", count=200 + step)
        )

    return Scripted(reply)


@pytest.mark.parametrize("context", ["window", "summary"])
def test_a_long_run_stays_within_the_window(ask, context):
    model = busy(12)

    outcome = ask(model, tools={"numbers": numbers}, context_window=1500, context=context)

    assert outcome.output == {"answer": "Done."}
    assert max(len(json.dumps(each, separators=",:")) for each in model.requests) <= 1500 * 3
    assert all(is_well_formed(each["messages"]) for each in model.requests)
    assert model.told("user")[-1] == "Go."
    assert ("They asked for numbers." in model.told("user")[0]) == (context == "summary")


@pytest.mark.parametrize("context", ["window", "summary"])
def test_after_an_overflow_it_shrinks_and_runs_no_tool_again(ask, context):
    outcome = ask(busy(8, window=3000), tools={"numbers": numbers}, context=context)

    assert outcome.output == {"answer": "Done."}
    assert called(outcome, "numbers") == [{"count": 200 + step} for step in range(8)]


def test_one_result_that_overflows_becomes_a_reference_and_a_message_that_does_is_refused(ask):
    def reply(request):
        if len(json.dumps(request)) > 3000:
            raise SkillError("CONTEXT_OVERFLOW", "Too long.")
        return "Done." if len(request["messages"]) > 1 else tool_call("numbers", count=1500)

    model = Scripted(reply)
    ask(model, tools={"numbers": numbers})

    assert "stored_as" in model.told()[0]
    assert failure(ask, Scripted(reply), "word " * 1000).reason == "CONTEXT_OVERFLOW"


def test_another_agent_is_a_tool_with_a_context_of_its_own(define):
    inner = define("name: inner\nmodel: small\nsystem_prompt: You are inner.")
    outer = define("model: model\nuses: inner")
    model = Scripted(tool_call("inner", message="Help.", conversation="someone's"), "Done.")
    small = Scripted("Helped.")

    outcome = testing.run(
        outer, {"message": "Go."}, stand_ins={"model": model, "inner": inner, "small": small}
    )

    assert called(outcome, "inner") == [{"message": "Help."}]
    assert "conversation" not in model.requests[0]["tools"][0]["parameters"]["properties"]
    assert [each["content"] for each in small.requests[0]["messages"]] == [
        "You are inner.",
        "Help.",
    ]


def test_the_same_loop_from_python():
    class Sum(BaseModel):
        total: int

    loop = ModelLoop(model="model", system_prompt="In {{ unit }}.", uses=["add"], output=Sum)

    @agent(uses=loop.services)
    async def adder(ctx: Context, question: str) -> Sum:
        return Sum(**(await loop.run(ctx, question, values={"unit": "euros"})).output)

    model = Scripted(tool_call("add", a=1, b=2), '{"total": 3}')
    outcome = testing.run(adder, {"question": "1 + 2?"}, stand_ins={"model": model, "add": add})

    assert outcome.output == {"total": 3}
    assert model.told("system")[0].startswith("In euros.")
