"""Callers with generated stubs, and skills that a protobuf service declares."""

import json
import shutil
import subprocess

import grpc
import pytest
from google.protobuf import json_format
from grpc_health.v1 import health_pb2

from skillway import SetupError, skill
from skillway.wire import failures
from support.keys import secure
from support.protos import Stub, compile_protos
from support.stage import failure

GREETER = """
syntax = "proto3";
package hello;
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
enum Mood { MOOD_UNSPECIFIED = 0; GLAD = 1; }
message Person { string name = 1; int64 id = 2; Mood mood = 3; repeated Person friends = 4;
  map<int32, bytes> keys = 5; google.protobuf.Timestamp born = 6; optional double height = 7; }
message Greeting { string text = 1; Person echo = 2; }
service Greeter {
  rpc Greet(Person) returns (Greeting);
  rpc Shout(google.protobuf.StringValue) returns (google.protobuf.StringValue);
  rpc Listen(Person) returns (stream Greeting);
}
"""
SERVICES = """
from typing import Any, Literal
import hello_pb2
from pydantic import BaseModel
from skillway import Context, SkillError, skill

@skill(version="1.0.0", rpc="hello.Greeter/Greet")
def greet(person: hello_pb2.Person, ctx: Context) -> hello_pb2.Greeting:
    if not person.name:
        raise SkillError("NO_NAME", "Give a name.")
    return hello_pb2.Greeting(text=f"Hello {person.name}, from {ctx.user}", echo=person)

@skill(version="1.0.0", rpc="hello.Greeter/Shout")
async def shout(request):
    return type(request)(value=request.value.upper())

class Item(BaseModel):
    name: str
    parts: list["Item"] = []

class Order(BaseModel):
    count: int
    items: list[Item]
    prices: dict[str, float]
    note: str | None
    extra: Any
    coupon: str = ""

@skill(name="order", version="1.0.0")
async def order_v1(ctx: Context, items: list[Item], note: str | None, count: int = 7,
                   prices: dict[str, float] = {}, extra: Any = None) -> Order:
    '''Place an order.

    Args:
        count: How many.
    '''
    await ctx.emit({"step": 1}, kind="progress")
    return Order(count=count * count, items=items, prices=prices, note=note, extra=extra)

@skill(name="order", version="2.0.0")
async def order_v2(coupon: Literal["", "TEN"] = "", *, extra: Any = None, count: int = 7,
                   prices: dict[str, float] = {}, note: str | None, items: list[Item]) -> Order:
    return Order(count=count, items=items, prices=prices, note=note, extra=extra, coupon=coupon)

@skill(name="order", version="3.0.0")
async def order_v3(items: list[Item], note: str | None, count: float = 7,
                   prices: dict[str, float] = {}, extra: Any = None) -> Order: ...
"""


@pytest.fixture(scope="module")
def mesh(shared_stage):
    stage = shared_stage
    stage.write("hello.proto", GREETER)
    pool = compile_protos(stage.folder, "hello.proto", python=True)
    stage.greeter = pool.FindServiceByName("hello.Greeter")
    stage.write("services.py", SERVICES)
    stage.keys = secure(stage)
    stage.write("skillway.yaml", json.dumps(stage.keys.config))
    stage.client = stage.dev("services.py")
    stage.token = [("authorization", f"Bearer {stage.credentials['token']}")]
    return stage


@pytest.fixture(scope="module")
def stubs(mesh):
    """From each version's export."""
    stubs = []
    for version in ("1", "2"):
        done = mesh.run("proto", "order", "services.py", "--version", version, "--out", version)
        assert done.returncode == 0, done.stderr
        pool = compile_protos(mesh.folder / version, "skillway/typed/order.proto")
        stubs.append(Stub(mesh.channel(), pool.FindServiceByName("skillway.typed.order.Order")))
    return stubs


def reason_of(call):
    return failures.error_info(call.exception()).reason, call.details()


def test_an_exported_proto_calls_the_skill(mesh, stubs):
    stub, Input = stubs[0], stubs[0].Input
    items = [{"name": "box", "parts": [{"name": "lid"}]}]
    request = Input(items=items, count=2**31, prices={"box": 1.0}, extra_json=f"[{2**70}, 1.0]")

    output, call = stub.Call.with_call(request, metadata=mesh.token)

    assert (output.count, output.items[0].parts[0].name, dict(output.prices)) == (
        2**62,
        "lid",
        {"box": 1.0},
    )
    assert (output.extra_json, output.HasField("note")) == (f"[{2**70},1.0]", False)
    assert dict(call.trailing_metadata())["skillway-version"] == "1.0.0"
    assert [stub.Call(each, metadata=mesh.token).count for each in (Input(), Input(count=0))] == [
        49,
        0,
    ]
    first, last = stub.Stream(Input(), metadata=mesh.token)
    assert (first.event.kind, first.event.data_json, last.output.count) == (
        "progress",
        '{"step":1}',
        49,
    )
    assert (
        "// How many. Unset means 7." in (mesh.folder / "1/skillway/typed/order.proto").read_text()
    )


def test_field_numbers_hold_across_versions_and_no_field_is_dropped_unseen(mesh, stubs):
    old, new = ({f.name: f.number for f in each.Input.DESCRIPTOR.fields} for each in stubs)
    to_new = [*mesh.token, ("skillway-version", "2.0.0")]
    with_coupon = stubs[1].Input(coupon="TEN")

    assert old.items() < new.items()
    assert stubs[0].Call(stubs[0].Input(count=3), metadata=to_new).count == 3
    assert stubs[1].Call(with_coupon, metadata=to_new).coupon == "TEN"
    assert "no field 'coupon'" in stubs[1].Call.future(with_coupon, metadata=mesh.token).details()


def test_the_gate_refuses_what_would_break_only_typed_callers(mesh):
    error = failure(mesh.router.admin.start, "order", "3.0.0")

    assert "is `double count` in protobuf, and typed callers have `int64 count`" in error.message


def test_what_does_not_fit_is_named(mesh, stubs):
    stub, Input = stubs[0], stubs[0].Input
    raw = mesh.channel().unary_unary("/skillway.typed.order.Order/Call")

    for method, request, expected, why in (
        (raw, b"\xff\xff\xff", "INVALID_INPUT", "Error parsing message"),
        (raw, b"\x08\x01", "INVALID_INPUT", "no running version takes"),
        (stub.Call, Input(extra_json="{"), "INVALID_INPUT", "'extra_json' must be JSON text"),
        (stub.Call, Input(prices={"a": float("nan")}), "INVALID_INPUT", "finite number"),
        (stub.Call, Input(items=[{}]), "INVALID_INPUT", "'items[0].name' is required"),
        (stub.Call, Input(count=2**40), "INVALID_OUTPUT", "'count' is too large for int64"),
    ):
        reason, message = reason_of(method.future(request, metadata=mesh.token))
        assert reason == expected
        assert why in message


@pytest.mark.parametrize("method", ["Router/Invoke", "Router/InvokeStream", "Admin/PauseRollout"])
def test_malformed_protobuf_is_the_callers_fault_at_the_routers_own_methods_too(mesh, method):
    call = mesh.channel().unary_unary(f"/skillway.v1.{method}").future(b"\xff", metadata=mesh.token)

    assert (call.code(), reason_of(call)[0]) == (grpc.StatusCode.INVALID_ARGUMENT, "INVALID_INPUT")


def test_a_declared_skill_takes_its_own_stubs_and_json_alike(mesh):
    stub = Stub(mesh.channel(), mesh.greeter)
    given = {"name": "Ann", "id": 2**53 - 1, "mood": "GLAD", "keys": {"1": "AP8="}, "height": 0.0}
    given |= {"born": "2001-02-03T04:05:06Z", "friends": [{"name": "Bo", "id": 2**62 + 1}]}
    person = json_format.ParseDict(given, stub.Person())

    greeting = stub.Greet(person, metadata=mesh.token)
    output = mesh.client.call("greet", given)

    assert (greeting.text, greeting.echo) == ("Hello Ann, from stage", person)
    assert json_format.ParseDict(output, stub.Greeting()) == greeting
    assert output["echo"]["id"] == 2**53 - 1
    assert reason_of(stub.Greet.future(stub.Person(), metadata=mesh.token))[0] == "NO_NAME"
    assert mesh.client.call("shout", {"value": "hi"}) == {"value": "HI"}
    assert "Did you mean 'name'" in failure(mesh.client.call, "greet", {"nme": "x"}).message
    assert failure(mesh.client.call, "greet", {"born": "yesterday"}).reason == "INVALID_INPUT"


@pytest.mark.parametrize(
    ("rpc", "function", "why"),
    [
        ("grpc.health.v1.Health/Chek", lambda request: 0, "Did you mean 'Check'"),
        ("grpc.health.v1.Health/Watch", lambda request: 0, "Use a pass-through route"),
        ("other.Greeter/Greet", lambda request: 0, "Import its _pb2 module"),
        (health_pb2.DESCRIPTOR, lambda request: 0, "rpc must be text"),
        ("grpc.health.v1.Health/Check", lambda name, id: 0, "it must take the request"),
    ],
)
def test_a_wrong_declaration_says_why(rpc, function, why):
    with pytest.raises(SetupError, match=why):
        skill(name="wrong", rpc=rpc)(function)


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")
def test_grpcurl_lists_and_calls_what_its_token_may(mesh):
    def grpcurl(scope, subject, data=None):
        token = ["-H", f"authorization: Bearer {mesh.keys.token(scope)}"] if scope else []
        options = ["-cacert", mesh.keys.ca, *token, *(["-d", json.dumps(data)] if data else [])]
        command = ["grpcurl", *options, mesh.router.address, subject]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def typed(listing):
        return [name for name in listing.split() if not name.startswith(("grpc.", "skillway.v1."))]

    assert typed(grpcurl("call:*", "list")) == ["hello.Greeter", "skillway.typed.order.Order"]
    assert typed(grpcurl("call:greet", "list")) == ["hello.Greeter"]
    assert typed(grpcurl("", "list")) == []
    assert "Hello Cy" in grpcurl("call:greet", "hello.Greeter/Greet", {"name": "Cy"})
    answer = grpcurl(
        "call:order", "skillway.typed.order.Order/Call", {"count": 3, "prices": {"a": 2}}
    )
    assert json.loads(answer)["count"] == "9"


def test_each_version_of_a_declared_skill_reads_the_fields_that_it_knows(stage):
    for version, more in (("1", ""), ("2", "string memo = 2;")):
        proto = f'syntax = "proto3"; message N {{ string text = 1; {more} }}'
        stage.write(f"{version}/n.proto", proto + "service S { rpc Echo(N) returns (N); }")
        pool = compile_protos(stage.folder / version, "n.proto", python=True)
        code = f"import n_pb2, skillway\n@skillway.skill(version='{version}', rpc='S/Echo')\n"
        stage.write(f"{version}/echo.py", code + "def echo(request): return request")
    stage.write("skillway.yaml", "routes: {echo: {weights: {1: 1, 2: 1}}}")
    stage.dev("1/echo.py", "2/echo.py")
    stub = Stub(stage.channel(), pool.FindServiceByName("S"))

    replies = [stub.Echo.with_call(stub.N(text="a", memo="b")) for _ in range(40)]

    memos = {
        (dict(call.trailing_metadata())["skillway-version"], each.memo) for each, call in replies
    }
    assert memos == {("1.0.0", ""), ("2.0.0", "b")}
