"""`llm_chat` against a fake provider. `llama_cpp/` holds replies recorded from build 9222."""

import asyncio
import itertools
import json
import socket
import time
from email.utils import formatdate
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillway import AsyncClient, testing
from skillway.errors import SetupError
from skillway.usage import Usage
from skillway_skills.llm.settings import Settings
from skillway_skills.llm.think_tags import ThinkTags
from skillway_skills.llm_chat import llm_chat
from support.provider import (
    DONE,
    HANG_UP,
    HOLD,
    Provider,
    Raw,
    Say,
    call,
    chunk,
    in_order,
    plain,
    refuse,
)
from support.stage import eventually, failure

KEY = "sk-0123456789abcdefghij"
HELLO = {"messages": [{"role": "user", "content": "Hello."}]}
TOOLS = [{"name": "add", "parameters": {"type": "object"}}, {"name": "now"}]
SCHEMA = {"type": "object", "required": ["sum"]}
TWO_TURNS = [
    {"role": "user", "content": "Hello."},
    {"role": "assistant", "content": "Hi.", "reasoning": "old"},
    {"role": "assistant", "content": "Well?"},
    {"role": "user", "content": "Add."},
    {
        "role": "assistant",
        "content": "",
        "reasoning": "new",
        "tool_calls": [{"id": "1", "name": "add", "arguments": '{"a": 1}'}],
    },
    {"role": "tool", "tool_call_id": "1", "content": "1"},
]


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def ask(provider):
    def ask(reply="Hello.", of="llama.cpp", settings=None, **input):
        provider.script = in_order(reply)
        settings = provider.settings(of, **settings or {})
        return testing.run(llm_chat, HELLO | input, settings=settings)

    return ask


@pytest.fixture
def sent(ask, provider):
    def sent(of, settings=None, **input):
        ask(of=of, settings=settings, **input)
        return provider.requests[-1]

    return sent


def recorded(name, status=200):
    kind = "text/event-stream" if name.endswith(".sse") else "application/json; charset=utf-8"
    return Raw([Path(__file__).with_name("llama_cpp").joinpath(name).read_bytes()], status, kind)


def streamed(*chunks):
    return Raw([*chunks, DONE])


def piece(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def calls_of(outcome):
    return [(it["name"], it["arguments"]) for it in outcome.output["message"]["tool_calls"]]


def events_of(outcome):
    return [(each.kind, each.data) for each in outcome.events]


async def for_ever(data):
    while True:
        yield data
        await asyncio.sleep(0.002)


# Requests


def test_a_request_has_no_empty_fields(sent, provider):
    assert sent("vllm", {"stream": False}, tools=[]) == {"model": "fake", "stream": False, **HELLO}
    assert sent("vllm")["stream_options"] == {"include_usage": True}
    assert provider.headers[0][":path"] == "/v1/chat/completions"


@pytest.mark.parametrize(
    ("of", "field"),
    [("openai", "max_completion_tokens"), ("deepseek", "max_tokens"), ("ollama", "max_tokens")],
)
def test_the_output_limit_has_the_providers_name(sent, of, field):
    body = sent(of, {"max_tokens": 99}, max_tokens=7, temperature=0)

    assert {key: body[key] for key in body if "max_" in key} == {field: 7}
    assert body["temperature"] == 0


@pytest.mark.parametrize(
    ("of", "tools", "expected"),
    [
        ("deepseek", TOOLS, [{"reasoning_content": each} for each in ("old", "", "new")]),
        ("deepseek", [], [{}, {}, {}]),
        ("openai", TOOLS, [{}, {}, {}]),
        ("llama.cpp", TOOLS, [{}, {}, {"reasoning_content": "new"}]),
        ("vllm", TOOLS, [{}, {}, {"reasoning_content": "new"}]),
        ("ollama", TOOLS, [{}, {}, {"reasoning": "new"}]),
    ],
)
def test_reasoning_goes_back_only_where_it_is_of_use(sent, of, tools, expected):
    messages = sent(of, messages=TWO_TURNS, tools=tools)["messages"]

    replies = [each for each in messages if each["role"] == "assistant"]
    assert [{k: v for k, v in it.items() if "reasoning" in k} for it in replies] == expected


@pytest.mark.parametrize("arguments", ['{"city": "Par', "", "[1]", '{"a": NaN}'])
def test_a_broken_call_is_replayed_in_a_form_that_servers_take(sent, arguments):
    broken = {"id": "1", "name": "tools.add", "arguments": arguments, "cut_off": True}

    body = sent("ollama", messages=[{"role": "assistant", "content": "", "tool_calls": [broken]}])

    mended = {"id": "1", "type": "function", "function": {"name": "tools_add", "arguments": "{}"}}
    assert body["messages"] == [{"role": "assistant", "content": "", "tool_calls": [mended]}]


@pytest.mark.parametrize(
    ("input", "words"),
    [
        ({"tools": [{"name": "a.b"}]}, "'a.b' cannot name a tool"),
        ({"tools": [{"name": "a" * 65}]}, "1 to 64"),
        ({"tools": [{"name": "a"}, {"name": "a"}]}, "same name"),
        ({"tools": TOOLS, "tool_choice": "ad"}, "Did you mean 'add'?"),
    ],
)
def test_wrong_tools_are_refused_before_any_request(ask, provider, input, words):
    error = failure(ask, **input)

    assert (error.reason, provider.requests) == ("BAD_REQUEST", [])
    assert words in error.message


def test_a_choice_of_tool_does_not_rely_on_the_server(sent):
    named = sent("ollama", tools=TOOLS, tool_choice="now")

    assert [tool["function"]["name"] for tool in named["tools"]] == ["now"]
    assert named["tool_choice"] == "required"
    assert "tools" not in sent("ollama", tools=TOOLS, tool_choice="none")


@pytest.mark.parametrize(
    ("of", "settings", "input", "expected"),
    [
        ("deepseek", {}, {"tools": TOOLS}, {}),
        ("deepseek", {"reasoning": "none"}, {}, {"thinking": {"type": "disabled"}}),
        ("deepseek", {"reasoning": "low"}, {"reasoning": "max"}, {"reasoning_effort": "max"}),
        (
            "deepseek",
            {"reasoning": "high"},
            {"tools": TOOLS, "tool_choice": "required"},
            {"thinking": {"type": "disabled"}},
        ),
        ("openai", {"model": "gpt-6-sol"}, {"tools": TOOLS}, {"reasoning_effort": "none"}),
        ("openai", {"model": "gpt-6-sol"}, {}, {}),
    ],
)
def test_reasoning_is_off_when_asked_or_when_tools_need_that(sent, of, settings, input, expected):
    body = sent(of, settings, **input)

    assert {key: body[key] for key in ("thinking", "reasoning_effort") if key in body} == expected


def test_a_schema_is_put_in_the_prompt_once_where_the_provider_takes_none(sent):
    told = sent("deepseek", json_schema=SCHEMA)

    assert told["response_format"] == {"type": "json_object"}
    assert 'JSON object that fits this schema: {"type"' in told["messages"][0]["content"]
    assert sent("deepseek", json_schema=SCHEMA, messages=told["messages"]) == told
    assert sent("openai", json_schema=SCHEMA)["response_format"]["json_schema"]["schema"] == SCHEMA


def test_ollama_gets_schemas_without_references(sent):
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}
    schema = {"properties": {"head": {"$ref": "#/$defs/Node"}}, "$defs": {"Node": node}}

    [tool] = sent("ollama", tools=[{"name": "walk", "parameters": schema}])["tools"]

    head = {"type": "object", "properties": {"next": {"type": "object"}}}
    assert tool["function"]["parameters"] == {"properties": {"head": head}}


def test_ollama_is_not_sent_what_it_would_silently_drop(ask, provider):
    long = [{"role": "user", "content": "word " * 5000}]

    error = failure(ask, of="ollama", messages=long)

    assert (error.reason, provider.requests) == ("CONTEXT_OVERFLOW", [])
    assert "`context_window` is 4,096" in error.message
    assert ask(of="ollama", settings={"context_window": 16_000}, messages=long).output


def test_extra_fields_are_sent_and_the_input_wins_over_them(sent):
    body = sent("vllm", {"extra_body": {"top_k": 5, "temperature": 1}}, temperature=0.5)

    assert (body["top_k"], body["temperature"]) == (5, 0.5)


# Replies


@pytest.mark.parametrize("stream", [True, False])
def test_a_reply_is_the_same_streamed_or_whole(ask, stream):
    tool_call = call("add", a=1)

    outcome = ask(Say("One moment.", [tool_call], "Let me add."), settings={"stream": stream})

    assert outcome.output == {
        "message": {
            "role": "assistant",
            "content": "One moment.",
            "reasoning": "Let me add.",
            "tool_calls": [{"id": tool_call["id"], "name": "add", "arguments": '{"a": 1}'}],
        },
        "finish_reason": "tool_calls",
        "usage": {
            "input_tokens": 10,
            "output_tokens": 5,
            "cached_tokens": 0,
            "reasoning_tokens": 0,
        },
        "model": "fake",
    }
    assert "".join(data for _, data in events_of(outcome)) == "Let me add.One moment."
    assert len(outcome.events) == (5 if stream else 2)


@pytest.mark.parametrize(
    ("name", "content", "reasoning", "usage"),
    [
        ("plain.json", "The capital of France is Paris.", None, Usage(27, 8)),
        ("tool-result-answer.json", "The result is: 18", None, Usage(307, 13, 278)),
        ("reasoning.json", "\nRed.", "\nThe primary colour is", Usage(35, 13, 14)),
        ("reasoning-only.json", "", "The capital of France is Paris.", Usage(31, 8, 27)),
    ],
)
def test_recorded_answers_are_read(ask, name, content, reasoning, usage):
    outcome = ask(recorded(name))

    message = outcome.output["message"]
    assert message["content"].startswith(content)
    assert (message.get("reasoning"), outcome.usage) == (reasoning, usage)
    assert outcome.output["model"] == "local"


def test_recorded_tool_calls_are_read(ask):
    assert calls_of(ask(recorded("tool-call.json"))) == [("get_weather", '{"city": "Paris"}')]
    assert calls_of(ask(recorded("tool-call-stream.sse"))) == [("add", '{"a": 17, "b": 25}')]


def test_a_call_that_ran_into_the_limit_is_marked(ask):
    output = ask(recorded("tool-call-cut-off.json")).output

    assert output["finish_reason"] == "length"
    assert output["message"]["tool_calls"][0]["cut_off"]


A, B = '{"a":1}', '{"b":2}'
JOININGS = {
    "alternating pieces": [
        piece("f", A[:3], index=0, id="x"),
        piece("f", B[:3], index=1, id="y"),
        piece(None, A[3:], index=0),
        piece(None, B[3:], index=1),
    ],
    "an id on every piece": [
        piece("f", A[:3], index=0, id="x"),
        piece("f", A[3:], index=0, id="x"),
        piece("f", B, index=1, id="y"),
    ],
    "one index for all": [piece("f", A, index=0, id="x"), piece("f", B, index=0, id="y")],
    "one id for all": [piece("f", A, index=0, id="x"), piece("f", B, index=1, id="x")],
    "no index": [piece("f", A, id="x"), piece("f", B[:3], id="y"), piece(None, B[3:])],
    "no id": [piece("f", A, index=0), piece("f", B, index=1)],
    "neither": [piece("f", A), piece("f", B)],
    "objects as arguments": [piece("f", {"a": 1}, index=0), piece("f", {"b": 2}, index=1)],
}


@pytest.mark.parametrize("pieces", JOININGS.values(), ids=JOININGS)
def test_streamed_calls_are_joined(ask, pieces):
    outcome = ask(streamed(*pieces, chunk("stop")))

    assert calls_of(outcome) == [("f", A), ("f", B)]
    assert len({it["id"] for it in outcome.output["message"]["tool_calls"]} - {""}) == 2
    assert outcome.output["finish_reason"] == "tool_calls", "whatever the provider called it"


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_is_read_under_either_name(ask, field):
    reply = streamed(chunk(**{field: ""}), chunk(**{field: "Hm."}), chunk("stop", content="Yes."))

    assert events_of(ask(reply)) == [("reasoning", "Hm."), ("text", "Yes.")]


def test_reasoning_in_tags_is_taken_out_of_the_text(ask):
    assert events_of(ask("<think>Hm.</think>Yes.")) == [("reasoning", "Hm."), ("text", "Yes.")]
    assert ask("Use <think> tags.").output["message"]["content"] == "Use <think> tags."
    assert ask("<thin").output["message"]["content"] == "<thin"


@given(st.sets(st.integers(0, 30)))
def test_tags_are_found_wherever_the_pieces_are_cut(cuts):
    text, tags = "\n<think>1 < 2</think>So <b>.", ThinkTags(expected=True)

    pieces = [text[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), None])]
    parts = [*itertools.chain.from_iterable(map(tags.feed, pieces)), *tags.flush()]

    joined = {kind: "".join(it for of, it in parts if of == kind) for kind in ("reasoning", "text")}
    assert joined == {"reasoning": "1 < 2", "text": "So <b>."}


@pytest.mark.parametrize(
    "cached", [{"prompt_cache_hit_tokens": 6}, {"prompt_tokens_details": {"cached_tokens": 6}}]
)
def test_usage_is_taken_from_any_chunk(ask, cached):
    usage = {"prompt_tokens": 9, "completion_tokens": 4, **cached}
    usage["completion_tokens_details"] = {"reasoning_tokens": 3}

    outcome = ask(streamed(chunk("stop", content="Hi") | {"usage": usage}, {"usage": None}))

    assert outcome.usage == Usage(9, 4, cached_tokens=6, reasoning_tokens=3)


def test_usage_is_estimated_when_the_provider_gives_none(ask):
    usage = ask(
        Say("x" * 300, usage=None), messages=[{"role": "user", "content": "y" * 3000}]
    ).usage

    assert usage.output_tokens == 100
    assert 1000 < usage.input_tokens < 1100


def test_keep_alives_and_characters_cut_in_half_do_no_harm(ask):
    event = 'data: {"choices":[{"delta":{"content":"好\u2028"}}]}\r\n\r\n'.encode()
    whole = b'{"choices":[{"message":{"content":"Hi"}}]}'

    stream = streamed(b": keep-alive\n\n", b":\n\n", *(bytes([byte]) for byte in event))

    assert events_of(ask(stream)) == [("text", "好\u2028")]
    assert events_of(ask(Raw([b"\n", b"\n", whole], 200, "application/json"))) == [("text", "Hi")]


# Failures

STARTED = chunk(content="Once ")
TOO_LONG = "This model's maximum context length is 8192 tokens."
FAILURES = {
    "rate limit": (refuse(429), "RESOURCE_EXHAUSTED", "`fallback`"),
    **{f"status {n}": (refuse(n), "UNAVAILABLE", f"HTTP {n}") for n in (408, 409, 500, 503)},
    "loading": (recorded("error-loading-503.json", 503), "UNAVAILABLE", "Loading model"),
    "bad history": (recorded("error-bad-history-500.json", 500), "UNAVAILABLE", "Failed to parse"),
    "a proxy's page": (Raw([b"<h1>Gateway</h1>"], 502, "text/html"), "UNAVAILABLE", "Gateway"),
    "told to retry": (refuse(400, headers={"x-should-retry": "true"}), "UNAVAILABLE", "Try again"),
    "told not to": (refuse(500, headers={"x-should-retry": "false"}), "BAD_REQUEST", "Correct"),
    "bad request": (refuse(422, "Bad top_k", code=None), "BAD_REQUEST", "Bad top_k"),
    "no wrapper": (plain({"object": "error", "message": "Odd"}, 400), "BAD_REQUEST", "'Odd'"),
    "reasoning with tools": (refuse(400, "No reasoning_effort"), "BAD_REQUEST", "`none`"),
    "no balance": (refuse(402), "NO_BALANCE", "Top it up"),
    "no quota": (refuse(429, type="insufficient_quota"), "NO_BALANCE", "Top it up"),
    "model not pulled": (refuse(404, 'model "fake" not found'), "UNKNOWN_MODEL", "setting `model`"),
    "model unheard of": (refuse(400, "Model Not Exist"), "UNKNOWN_MODEL", "no model 'fake'"),
    "wrong path": (Raw([b"404 page not found"], 404, "text/plain"), "BAD_REQUEST", "`base_url`"),
    "redirect": (refuse(307, headers={"location": "/v2"}), "BAD_REQUEST", "`base_url`"),
    "a key is wanted": (refuse(401), "MISSING_KEY", "`bearer_variable`"),
    "overflow": (recorded("error-context-overflow.json", 400), "CONTEXT_OVERFLOW", "5021 tokens"),
    "overflow by code": (refuse(400, code="context_length_exceeded"), "CONTEXT_OVERFLOW", "less"),
    "overflow in words": (
        refuse(400, "longer than the context length"),
        "CONTEXT_OVERFLOW",
        "less",
    ),
    "overflow as octets": (
        Raw(refuse(400, TOO_LONG).pieces, 400, "application/octet-stream"),
        "CONTEXT_OVERFLOW",
        "8192",
    ),
    "overflow in a stream": (
        streamed({"error": {"code": 400, "message": TOO_LONG}}),
        "CONTEXT_OVERFLOW",
        "8192",
    ),
    "error in a stream": (streamed(STARTED, {"error": "No memory"}), "UNAVAILABLE", "No memory"),
    "no [DONE]": (Raw([STARTED, chunk("stop")]), "UNAVAILABLE", "ended without [DONE]"),
    "lost in a stream": (Raw([STARTED, HANG_UP]), "UNAVAILABLE", "broke off"),
    "lost at once": (HANG_UP, "UNAVAILABLE", "broke off"),
    "given up": (streamed(chunk("insufficient_system_resource")), "UNAVAILABLE", "gave up"),
    "no JSON": (Raw([b"<html>"], 200, "text/html"), "UNAVAILABLE", "`base_url`"),
    "other JSON": (plain({"status": "ok"}), "UNAVAILABLE", "other than a chat completion"),
    "wrong types": (streamed(chunk(content=5)), "UNAVAILABLE", "other than a chat completion"),
    "empty body": (Raw([b"\n\n"], 200, "application/json"), "UNAVAILABLE", "body is empty"),
    "empty reply": (Say(""), "EMPTY_REPLY", "reword the prompt"),
    "endless line": (Raw(for_ever(b"x" * 2**20)), "UNAVAILABLE", "8 MiB"),
    "endless text": (Raw(for_ever(chunk(content="x" * 2**20))), "UNAVAILABLE", "8 MiB"),
    "endless error": (Raw(for_ever(b"x" * 2**14), 500), "UNAVAILABLE", "HTTP 500"),
}


@pytest.mark.parametrize(("reply", "reason", "words"), FAILURES.values(), ids=FAILURES)
def test_a_failure_has_its_reason_and_names_the_cause(ask, provider, reply, reason, words):
    error = failure(ask, reply)

    assert error.reason == reason
    assert words in error.message
    assert len(error.message) < 700
    assert len(provider.requests) == 1, "trying again is the router's job"


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": formatdate(time.time() + 10**6, usegmt=True)}, 3600),
        *(({"retry-after": each}, 0) for each in ("soon", "nan", "-1")),
    ],
)
def test_a_rate_limit_says_how_long_to_wait(ask, headers, seconds):
    assert failure(ask, refuse(429, headers=headers)).retry_after == seconds


def test_an_unreachable_server_is_named(ask):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"

        error = failure(ask, settings={"base_url": f"http://{address}/v1"})

    assert error.reason == "UNAVAILABLE"
    assert f"llama.cpp at {address} cannot be reached" in error.message


@pytest.mark.parametrize(
    "reply", [HOLD, Raw(for_ever(b": keep-alive\n\n")), Raw(for_ever(b"\n"), 200, "text/plain")]
)
def test_keep_alives_do_not_hide_a_stall(ask, reply):
    error = failure(ask, reply, settings={"stall_timeout": "50ms"})

    assert error.reason == "UNAVAILABLE"
    assert "`stall_timeout`" in error.message


# Keys and settings


def test_a_missing_key_is_logged_at_the_start_and_fails_each_call(ask, provider, caplog):
    error = failure(ask, settings={"bearer_variable": "UNSET_API_KEY"})

    assert (error.reason, provider.requests) == ("MISSING_KEY", [])
    assert "Set the variable UNSET_API_KEY, and list it under the service's `env`" in error.message
    assert error.message in caplog.text


def test_a_default_key_goes_elsewhere_only_when_it_is_named(ask, provider, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY + "\n")

    ask(of="deepseek")
    ask(of="deepseek", settings={"bearer_variable": "DEEPSEEK_API_KEY"})

    assert [it.get("authorization") for it in provider.headers] == [None, f"Bearer {KEY}"]
    assert Settings(provider="deepseek").bearer_variable == "DEEPSEEK_API_KEY"
    assert Settings(provider="openai", model="any").bearer_variable == "OPENAI_API_KEY"


@pytest.mark.parametrize(
    ("key", "reply", "reason"),
    [
        (KEY, refuse(401, f"Incorrect key: {KEY[:9]}***"), "BAD_KEY"),
        (KEY, refuse(400, "x" * 388 + KEY), "BAD_REQUEST"),
        (KEY, streamed(f"data: {KEY}\n\n".encode()), "UNAVAILABLE"),
        (f"{KEY}\n{KEY}", "Unused.", "BAD_KEY"),
    ],
)
def test_no_part_of_a_key_is_shown(ask, monkeypatch, key, reply, reason):
    monkeypatch.setenv("PLAINLY_NAMED", key)

    error = failure(ask, reply, settings={"bearer_variable": "PLAINLY_NAMED"})

    assert error.reason == reason
    assert KEY[:6] not in error.message


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"provider": "gemini"}, "'deepseek', 'openai'"),
        ({"model": ""}, "needs the setting `model`"),
        ({"base_url": "localhost:8000"}, "write it like"),
        ({"base_url": f"http://me:{KEY}@127.0.0.1"}, "cannot hold a password"),
        ({"bearer_variable": KEY}, "not the key"),
        ({"extra_body": {"stream": False}}, "cannot set 'stream'"),
    ],
)
def test_wrong_settings_stop_the_start(provider, settings, words):
    with pytest.raises(SetupError, match=words) as caught:
        testing.run(llm_chat, HELLO, settings=provider.settings("vllm") | settings)

    assert KEY not in str(caught.value)


def test_a_key_crosses_a_network_in_the_clear_only_by_permission():
    exposed = {"provider": "llama.cpp", "base_url": "http://gpu.invalid", "bearer_variable": "K"}

    with pytest.raises(ValueError, match="allow_plain_http"):
        Settings(**exposed)
    assert Settings(**exposed, allow_plain_http=True).bearer_variable == "K"


def test_the_environments_proxy_is_used_beyond_loopback(ask, provider, monkeypatch):
    monkeypatch.setenv("http_proxy", provider.url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "other.invalid")

    ask(settings={"base_url": "http://gpu.invalid/v1?version=1"})
    ask()

    assert [each[":path"] for each in provider.headers] == [
        "http://gpu.invalid/v1/chat/completions?version=1",
        "/v1/chat/completions",
    ]


# In a mesh

IMPATIENT = """
from skillway import Context, agent

@agent(uses=["first"])
async def impatient(ctx: Context, messages: list) -> str:
    async with ctx.stream("first", {"messages": messages}) as events:
        return [(await anext(events)).data for _ in range(2)][-1]
"""


@pytest.fixture(scope="module")
def stand(shared_stage):
    with Provider() as first, Provider(lambda body: "From the second.") as second:
        services = {
            "first": first.service(bearer_variable="FIRST_KEY") | {"env": ["FIRST_KEY"]},
            "second": second.service(),
        }
        services["impatient"] = {"run": str(shared_stage.write("impatient.py", IMPATIENT))}
        routes = {"first": {"fallback": ["second"]}, "second": {"budget": {"tokens": 2000}}}
        shared_stage.write("skillway.yaml", json.dumps({"services": services, "routes": routes}))
        yield shared_stage.dev(env={"FIRST_KEY": KEY}), first, second


@pytest.fixture
def mesh(stand):
    client, first, _ = stand
    first.script = in_order("Well again.")
    eventually(lambda: client.invoke("first", HELLO).served_by == "first")
    first.abandoned.clear()
    return stand


@pytest.mark.parametrize("reply", [refuse(429), refuse(503), Raw([chunk(), HANG_UP])])
def test_a_rate_limit_or_an_outage_moves_on_to_the_fallback(mesh, reply):
    client, first, second = mesh
    first.script, second.script = in_order(reply), in_order("From the second.")

    assert client.call("first", HELLO)["message"]["content"] == "From the second."


@pytest.mark.parametrize(
    ("status", "reason"), [(400, "BAD_REQUEST"), (401, "BAD_KEY"), (402, "NO_BALANCE")]
)
def test_a_bad_request_or_key_does_not(mesh, status, reason):
    client, first, second = mesh
    first.script, before = in_order(refuse(status)), len(second.requests)

    assert failure(client.call, "first", HELLO).reason == reason
    assert len(second.requests) == before


def test_a_slow_refusal_costs_nothing(mesh):
    client, first, second = mesh

    async def slowly(body):
        await asyncio.sleep(0.25)  # Past a report of its estimate.
        return refuse(429)

    first.script, second.script = slowly, in_order(Say("Yes.", usage=(3, 2)))

    assert client.invoke("first", HELLO).usage == Usage(3, 2)


def test_a_caller_who_leaves_ends_the_providers_request_and_pays_for_it(mesh):
    client, first, _ = mesh

    async def story():
        yield chunk(content="x" * 300)
        await asyncio.sleep(0.5)  # Past a report of its estimate.
        yield STARTED
        yield HOLD

    first.script = in_order(Raw(story()))

    usage = client.invoke("impatient", HELLO).usage

    assert first.abandoned.wait(30)
    assert usage.input_tokens > 0
    assert usage.output_tokens >= 100


def test_a_budget_stops_a_reply_that_would_never_end(mesh):
    client, _, second = mesh
    second.script = in_order(Raw(for_ever(chunk(content="and so on " * 20))))

    assert failure(client.call, "second", HELLO).reason == "BUDGET_EXCEEDED"
    assert second.abandoned.wait(30)


def test_a_kept_connection_that_the_server_drops_is_no_outage(mesh):
    client, first, _ = mesh
    first.script = in_order(HANG_UP, "Here.")

    reply = client.invoke("first", HELLO)

    assert (reply.served_by, reply.attempts) == ("first", 1)


async def test_many_calls_run_at_once_and_keep_their_connections(mesh):
    client, first, _ = mesh
    everyone = asyncio.Barrier(100)

    async def echo(body):
        await everyone.wait()
        return body["messages"][0]["content"]

    async def wave(caller):
        inputs = [{"messages": [{"role": "user", "content": str(n)}]} for n in range(100)]
        outputs = await asyncio.gather(*(caller.call("first", each) for each in inputs))
        assert [int(each["message"]["content"]) for each in outputs] == list(range(100))
        return first.connections

    first.script = echo
    async with AsyncClient(client.address, token="", ca="") as caller:
        assert await wave(caller) == await wave(caller)


def test_a_call_whose_stream_ends_before_its_arguments_is_cut_off():
    opening = {"index": 0, "id": "a", "function": {"name": "wipe"}}
    with Provider(lambda _: Raw([chunk(tool_calls=[opening]), DONE])) as provider:
        input = {"messages": [{"role": "user", "content": "Go."}]}
        outcome = testing.run(llm_chat, input, settings=provider.settings())

    assert outcome.output["message"]["tool_calls"][0]["cut_off"]
