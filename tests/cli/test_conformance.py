"""`skillway validate --service`, against Python services and stand-ins with known faults."""

import asyncio
import contextlib
import itertools
import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_health.v1 import health, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse

from skillway import skill
from skillway.errors import SetupError
from skillway.schema import Schema
from skillway.v1 import service_pb2 as pb
from skillway.v1 import service_pb2_grpc
from skillway.v1.link_pb2 import LinkMessage
from skillway.wire import tls
from skillway_cli.conformance.examination import examine
from skillway_cli.conformance.samples import sample_input
from skillway_cli.conformance.subject import Subject
from skillway_router.config.layers import Layers
from support.keys import OtherAuthority, mount, secure
from support.stage import SKILLWAY, Process, eventually, free_port

CONTRACT = {
    "name": "stand_in",
    "version": "1.0",
    "effects": "EFFECTS_READ_ONLY",
    "input_schema_json": json.dumps({"properties": {"n": {"type": "integer"}}, "required": ["n"]}),
    "output_schema_json": json.dumps({"properties": {"n": {"type": "integer"}}}),
}
TYPED = {
    "rpc": "grpc.health.v1.Health/Check",
    "descriptors": FileDescriptorSet(
        file=[FileDescriptorProto.FromString(HealthCheckResponse.DESCRIPTOR.file.serialized_pb)]
    ).SerializeToString(),
}
SERVICES = """
from skillway import Context, Effects, agent, skill

@skill(effects=Effects.READ_ONLY)
async def echo(ctx: Context, text: str) -> str:
    await ctx.emit(text)
    return text

@agent(uses=["echo"], effects=Effects.READ_ONLY)
async def relay(ctx: Context) -> dict:
    return await ctx.call("echo", {"text": "hi"})
"""


class StandIn(service_pb2_grpc.ServiceServicer):
    """Keeps the wire contract until its arguments, or a subclass, break it."""

    def __init__(self, contract=None, *, output='{"n": 1}', event="1", **claims):
        self.contract, self.claims = CONTRACT | (contract or {}), {"serves_stream": True} | claims
        self.output, self.event = output, event
        self.inputs = []

    def Describe(self, request, context):
        return pb.DescribeResponse(contract=self.contract, **self.claims)

    def Invoke(self, request, context):
        self.inputs.append(request.input_json)
        try:
            json.loads(request.input_json)
        except ValueError:
            self.refuse(context)
        return self.answer(context)

    def InvokeStream(self, request, context):
        response = self.Invoke(request, context)
        yield pb.ServiceStreamResponse(event={"kind": "step", "data_json": self.event})
        yield pb.ServiceStreamResponse(response=response)

    def refuse(self, context):
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, "not JSON")

    def answer(self, context):
        return pb.ServiceResponse(output_json=self.output)


def with_methods(**methods):
    return type("Faulty", (StandIn,), methods)()


def without(method):
    return with_methods(**{method: getattr(service_pb2_grpc.ServiceServicer, method)})


def aborts(code):
    return lambda _, context: context.abort(grpc.StatusCode[code], "as arranged")


def hangs(_, context):
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait(30)
    return pb.ServiceResponse()


def drifts(self, request, context):
    return pb.DescribeResponse(contract=self.contract | {"description": str(uuid.uuid4())})


def stops_short(self, request, context):
    yield from itertools.islice(StandIn.InvokeStream(self, request, context), 1)


@contextlib.contextmanager
def serving(servicer, *, status="SERVING", limit=-1, credentials=None):
    address = f"127.0.0.1:{free_port()}"
    with ThreadPoolExecutor(4) as threads:
        server = grpc.server(threads, options=[("grpc.max_receive_message_length", limit)])
        service_pb2_grpc.add_ServiceServicer_to_server(servicer, server)
        if status:
            readiness = health.HealthServicer()
            readiness.set("", HealthCheckResponse.ServingStatus.Value(status))
            health_pb2_grpc.add_HealthServicer_to_server(readiness, server)
        if credentials:
            server.add_secure_port(address, credentials)
        else:
            server.add_insecure_port(address)
        server.start()
        try:
            yield address
        finally:
            server.stop(None).wait()


@pytest.fixture
def check(tmp_path):
    def check(servicer, input=None, *, config=None, timeout=20, **serving_options):
        (tmp_path / "skillway.yaml").write_text(json.dumps(config or {}))
        loaded = Layers(tmp_path / "skillway.yaml", {"XDG_CONFIG_HOME": str(tmp_path)}).load()
        with serving(servicer, **serving_options) as address:
            return asyncio.run(examine(Subject.at(address, loaded, timeout), input))

    return check


def found(report, outcome="broken"):
    return [f"{each.check}: {each.message}" for each in report.findings if each.outcome == outcome]


def assert_breaks(report, *expected):
    """Exactly these, each given as its check and then some of its words."""
    broken = found(report)
    assert len(broken) == len(expected), broken
    for line, wanted in zip(broken, expected, strict=True):
        check, _, words = wanted.partition(": ")
        assert line.startswith(f"{check}: ")
        assert words in line


def by_both(fault):
    return [f"Invoke, {fault}", f"InvokeStream, {fault}"]


def serve_python(stage, name):
    path, port = stage.write("services.py", SERVICES), free_port()
    Process(stage, lambda _: [*SKILLWAY, "serve", f"{path}:{name}", "--port", str(port)])
    return f"127.0.0.1:{port}"


def validate_once_ready(stage, address):
    def attempt():
        done = stage.run("validate", "--service", address, "--json")
        findings = json.loads(done.stdout)["findings"]
        return {each["outcome"] for each in findings[:2]} == {"passed"} and (done, findings)

    done, findings = eventually(attempt)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return {each["check"]: each["message"] for each in findings if each["outcome"] != "passed"}


def test_a_python_skill_with_tls_passes(stage):
    stage.write("skillway.yaml", json.dumps(secure(stage).config))

    assert list(validate_once_ready(stage, serve_python(stage, "echo"))) == ["large messages"]


def test_a_python_agent_passes_and_its_nested_call_goes_nowhere(stage):
    skipped = validate_once_ready(stage, serve_python(stage, "relay"))

    assert "It needs 'echo'" in skipped["Link, valid input"]


def test_a_call_that_an_agent_does_not_declare_is_named(check):
    def link(self, messages, context):
        yield LinkMessage(hello={})
        for call in itertools.chain.from_iterable(each.calls for each in messages):
            yield LinkMessage(
                calls=[{"id": call.id, "parent_id": call.id, "target": "other"}],
                failures=[{"id": call.id, "code": 3, "blame": "BLAME_CALLER"}],
            )

    servicer = with_methods(Link=link)
    servicer.claims = {"serves_link": True}

    assert_breaks(check(servicer), "Link, valid input: It called 'other'")


def test_a_sound_stand_in_passes(check):
    report = check(StandIn())

    assert_breaks(report)
    assert found(report, "skipped") == ["mutual TLS: The configuration has no `tls.router`."]


FAULTS = {
    "no Describe": (without("Describe"), ["Describe: does not serve"]),
    "no Invoke": (
        with_methods(Invoke=service_pb2_grpc.ServiceServicer.Invoke),
        ["Invoke: does not serve Invoke", "InvokeStream: not served"],
    ),
    "no stream": (without("InvokeStream"), ["InvokeStream: sets `serves_stream`"]),
    "no link": (StandIn(serves_link=True), ["Link: sets `serves_link`"]),
    "uses": (
        StandIn({"uses": ["other"]}),
        ["contract: only on Service.Link", "contract: KIND_AGENT"],
    ),
    "many fields": (
        StandIn(
            {
                "name": "bad name",
                "version": "",
                "input_schema_json": "{",
                "output_schema_json": '{"type": "thing"}',
                "effects": 9,
                "timeout": {"seconds": -1},
            }
        ),
        [
            "contract: 'bad name' is not a service name",
            "contract: '' is not a version",
            "contract: `input_schema_json`",
            "contract: `output_schema_json`",
            "contract: `effects`",
            "contract: `timeout`",
        ],
    ),
    "array schema": (
        StandIn({"output_schema_json": '{"type": "array"}'}),
        ["contract: always an object"],
    ),
    "pass-through": (StandIn({"kind": "KIND_PASS_THROUGH"}), ["contract: only a router makes"]),
    "undefined rpc": (StandIn({"rpc": "shop.Prices/Get"}), ["contract: `rpc`"]),
    "sound rpc": (StandIn({"version": "latest", **TYPED}), ["contract: `version`"]),
    "drift": (with_methods(Describe=drifts), ["same contract afterwards: differ in description"]),
    "malformed fails": (
        with_methods(refuse=aborts("INTERNAL")),
        by_both("malformed input: got INTERNAL"),
    ),
    "malformed runs": (
        with_methods(refuse=lambda *_: None),
        by_both("malformed input: It accepted"),
    ),
    "valid fails": (with_methods(answer=aborts("UNKNOWN")), by_both("valid input: got UNKNOWN")),
    "wrong output": (
        StandIn(output='{"n": "one"}'),
        by_both("valid input: field 'n' must be of type integer"),
    ),
    "empty output": (StandIn(output=""), by_both("valid input: not valid JSON")),
    "wrong event": (StandIn(event="plain"), ["InvokeStream, valid input: event 'step'"]),
    "no response": (
        with_methods(InvokeStream=stops_short),
        ["InvokeStream, valid input: ended with no response"],
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named_and_nothing_else_is(check, fault):
    servicer, expected = FAULTS[fault]

    assert_breaks(check(servicer), *expected)


@pytest.mark.parametrize(
    ("server", "expected"),
    [
        ({"status": None}, "health: does not serve grpc.health.v1.Health"),
        ({"status": "NOT_SERVING"}, "health: It is not SERVING"),
        ({"limit": 4 * 2**20}, "large messages: Raise the server's receive limit"),
    ],
)
def test_a_fault_of_the_server_is_named(check, server, expected):
    assert_breaks(check(StandIn(), **server), expected)


def test_a_small_receive_limit_is_enough_for_a_mesh_of_small_payloads(check):
    assert_breaks(check(StandIn(), limit=4 * 2**20, config={"limits": {"max_payload": "1MiB"}}))


def test_a_hang_is_named(check):
    servicer = with_methods(answer=hangs)
    servicer.claims = {}
    report = check(servicer, timeout=2, config={"limits": {"max_payload": 1024}})

    assert_breaks(report, "Invoke, valid input: give --timeout")


def test_an_expected_failure_leaves_the_output_unchecked_and_says_so(check):
    report = check(with_methods(answer=aborts("NOT_FOUND")))

    assert_breaks(report)
    assert (
        "Invoke, valid input: It declined the input with NOT_FOUND" in found(report, "skipped")[1]
    )


@pytest.mark.parametrize("effects", ["UNSPECIFIED", "IDEMPOTENT", "SIDE_EFFECTS"])
def test_a_service_that_may_change_something_is_run_only_with_a_given_input(check, effects):
    servicer = StandIn({"effects": f"EFFECTS_{effects}"})

    report = check(servicer)
    assert servicer.inputs == []
    assert sum("give --input" in each for each in found(report, "skipped")) == 2

    assert_breaks(check(servicer, {"n": 7}))
    assert servicer.inputs.count('{"n": 7}') == 2


def test_a_given_input_that_does_not_fit_is_never_sent(check):
    servicer = StandIn()

    with pytest.raises(SetupError, match=r"--input does not fit.*field 'n' is required"):
        check(servicer, {"m": 7})

    assert servicer.inputs == []


def test_an_input_is_made_up_from_the_schema_or_not_at_all():
    @skill
    def order(item: str, sizes: list[int], gift: bool, note: str | None, count: int = 2) -> str:
        return item

    particular = {"properties": {"id": {"type": "string", "pattern": "^x"}}, "required": ["id"]}
    with_example = particular | {"examples": [{"id": "x1"}]}

    Schema(order.contract.input_schema).check(sample_input(order.contract.input_schema))
    assert sample_input(particular) is None
    assert sample_input(with_example) == b'{"id": "x1"}'


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Of an authority whose service certificates are good for clients too."""
    authority, folder = OtherAuthority("mesh"), tmp_path_factory.mktemp("keys")
    folders = {
        role: str(mount(folder / role, authority.issue(f"{role}.skillway")))
        for role in ("router", "service")
    }
    return SimpleNamespace(folder=folder, config={"tls": folders})


def server_tls(keys, *, mutual):
    name = tls.SERVICE_NAME if mutual else None
    return tls.Certificates(keys.folder / "service", name).for_server()


def test_tls_that_lets_anyone_in_is_named(check, keys):
    report = check(StandIn(), config=keys.config, credentials=server_tls(keys, mutual=False))

    assert_breaks(
        report,
        "caller with no certificate: may use Describe, Invoke, InvokeStream",
        "caller that is a service: router.skillway",
    )


def test_a_guard_that_covers_only_some_methods_is_named(check, keys):
    def guarded(self, request, context):
        if tls.ROUTER_NAME.encode() not in context.peer_identities():
            context.abort(grpc.StatusCode.PERMISSION_DENIED, "only the router")
        return StandIn.Describe(self, request, context)

    servicer, credentials = with_methods(Describe=guarded), server_tls(keys, mutual=True)

    report = check(servicer, config=keys.config, credentials=credentials)

    assert_breaks(report, "caller that is a service: may use Invoke, InvokeStream,")


def test_a_service_with_side_effects_is_not_called_as_a_stranger_either(check, keys):
    servicer = StandIn({"effects": "EFFECTS_SIDE_EFFECTS"})

    report = check(servicer, config=keys.config, credentials=server_tls(keys, mutual=True))

    assert servicer.inputs == []
    assert_breaks(report, "caller that is a service: may use Describe, and so")
    assert found(report, "skipped")[0].startswith("calls by others than the router: ")


def test_tls_at_one_end_only_is_named(check, keys):
    credentials = server_tls(keys, mutual=True)

    assert_breaks(check(StandIn(), credentials=credentials), "connection: set `tls.router`")
    assert_breaks(check(StandIn(), config=keys.config), "connection: it must serve TLS")


def test_the_command_prints_each_finding_and_exits_with_1(stage):
    servicer = StandIn({"effects": "EFFECTS_SIDE_EFFECTS"}, output="[]")
    with serving(servicer) as address:
        done = stage.run("validate", "--service", address, "--input", "n:=3")

    assert done.returncode == 1
    assert "passed   health\n" in done.stdout
    assert "broken   Invoke, valid input: The output breaks its own schema" in done.stdout
    assert f"Not valid: stand_in 1.0.0 at {address}. 8 passed, 2 broken, 1 skipped." in done.stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--service", "nowhere"], "write host:port"),
        (["--input", "{}"], "Give --service"),
        (["services.py", "--service", "nowhere"], "not both"),
    ],
)
def test_a_wrong_command_says_what_to_write(stage, arguments, complaint):
    done = stage.run("validate", *arguments)

    assert done.returncode == 1
    assert complaint in done.stderr
