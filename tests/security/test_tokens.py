"""Who gets in at each door, and as whom."""

import base64
import json
import queue
import time

import grpc
import jwt
import pytest
from google.protobuf import message_factory

from skillway import Admin, MeshError, SetupError
from skillway.v1 import (
    admin_pb2,
    directory_pb2,
    link_pb2,
    registry_pb2,
    router_pb2,
    router_pb2_grpc,
)
from skillway.wire import failures
from support.keys import EVERYTHING, Keys, secure, sign
from support.stage import Load, Puppet, eventually, failure, nested

METHODS = [
    method
    for module in (router_pb2, admin_pb2, directory_pb2, registry_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
]


@pytest.fixture(scope="module")
def mesh(shared_stage):
    shared_stage.keys = secure(shared_stage)
    shared_stage.start(**shared_stage.keys.config)
    shared_stage.leaf, *_ = shared_stage.puppets(
        "leaf", ("boss", {"uses": ["leaf"]}), ("chief", {"uses": ["boss"]})
    )
    return shared_stage


def as_user(stage, token):
    return stage.connect(stage.router, token=token)


def refusal_at(stage, method, token):
    """As a stock client. On the wire, a unary call is a stream of one."""
    request = message_factory.GetMessageClass(method.input_type)().SerializeToString()
    metadata = [("authorization", f"Bearer {token}")] if token else []
    credentials = grpc.ssl_channel_credentials(stage.keys.ca.read_bytes())
    with grpc.secure_channel(stage.router.address, credentials) as channel:
        call = channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
        with pytest.raises(grpc.RpcError) as caught:
            list(call(iter([request]), metadata=metadata, timeout=10))
    return failures.error_info(caught.value).reason, caught.value.code(), caught.value.details()


def encode(part):
    return base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=").decode()


def bad_tokens(keys, folder):
    good = keys.token(*EVERYTHING)
    header, _, signature = good.split(".")
    claims, kid = (
        jwt.decode(good, options={"verify_signature": False}),
        jwt.get_unverified_header(good),
    )

    def signed(key=keys, **changes):
        changed = {name: value for name, value in (claims | changes).items() if value is not None}
        return sign(changed, key.read("signing.key"), "ES256", **kid)

    return [
        ("", "needs a token"),
        ("nonsense", "not a JWT"),
        (keys.token(*EVERYTHING, seconds=-5), "expired at"),
        (f"{encode({'alg': 'none'})}.{encode(claims)}.", "must be signed"),
        (sign(claims, "x" * 64, "HS256"), "must be signed"),
        (signed(Keys(folder)), "not signed by a key"),
        (f"{header}.{encode(claims | {'sub': 'root'})}.{signature}", "not signed by a key"),
        (f"{encode({'alg': ['ES256']})}.{encode(claims)}.{signature}", "token"),
        (signed(exp=None), "exp"),
        (signed(exp="soon"), "`exp` is not a time"),
        (signed(nbf=time.time() + 3600), "not yet valid"),
        (signed(aud="another"), "audience 'skillway'"),
        (signed(iss="another"), "issuer 'skillway'"),
        (signed(sub=None), "`sub` is wrong"),
        (signed(sub="two\nlines"), "`sub` is wrong"),
    ]


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_every_method_refuses_every_bad_token_and_says_why(mesh, method, tmp_path):
    runs = mesh.leaf.runs

    for token, why in bad_tokens(mesh.keys, tmp_path):
        reason, code, message = refusal_at(mesh, method, token)

        assert (reason, code) == ("UNAUTHENTICATED", grpc.StatusCode.UNAUTHENTICATED)
        assert why in message
        assert not token or token not in message + mesh.router.log
    assert mesh.leaf.runs == runs


@pytest.mark.parametrize(
    "method",
    [each for each in METHODS if each.name not in ("Link", "ListServices")],
    ids=lambda m: m.name,
)
def test_every_method_refuses_a_token_that_has_all_scopes_but_its_own(mesh, method):
    own = {
        "Router": ["call:*"],
        "Directory": ["call:*", "admin"],
        "Registry": ["register:*"],
        "Admin": ["admin", "runs:read"] if method.name.startswith(("Get", "Watch")) else ["admin"],
    }[method.containing_service.name]
    others = {*EVERYTHING, "runs:read", "call:leaf"} - set(own)

    reason, code, message = refusal_at(mesh, method, mesh.keys.token(*others))

    assert (reason, code) == ("FORBIDDEN", grpc.StatusCode.PERMISSION_DENIED)
    assert "This takes the scope" in message


def test_the_python_clients_say_why_they_were_refused(mesh, tmp_path):
    for token, why in bad_tokens(mesh.keys, tmp_path):
        admin = Admin(mesh.router.address, token=token, ca=mesh.keys.ca)
        for error in (failure(as_user(mesh, token).call, "leaf"), failure(admin.services)):
            assert (error.reason, error.started) == ("UNAUTHENTICATED", False)
            assert why in error.message


def test_scopes_govern_the_first_call_and_the_user_reaches_the_last(mesh):
    client = as_user(mesh, mesh.keys.token("call:chief", user="Zoë"))

    chief = client.call("chief", nested("boss", nested("leaf")))

    boss = chief["results"][0]["output"]
    leaf = boss["results"][0]["output"]
    assert [each["facts"]["user"] for each in (chief, boss, leaf)] == ["Zoë"] * 3
    error = failure(client.call, "leaf")
    assert error.reason == "FORBIDDEN"
    assert "'call:leaf'" in error.message


def test_a_token_is_shown_only_what_it_may_call(mesh):
    token = mesh.keys.token("call:leaf", "call:bos")
    admin = Admin(mesh.router.address, token=token, ca=mesh.keys.ca)

    assert [each.name for each in admin.services().services] == ["leaf"]
    assert failure(admin.describe, "boss").reason == failure(admin.describe, "nil").reason
    assert "boss" not in failure(as_user(mesh, token).call, "bos").message
    assert "boss" in failure(as_user(mesh, mesh.keys.token("call:*")).call, "bos").message


class RawLink:
    """A client that ignores the router's requests to hang up."""

    def __init__(self, channel, token):
        self._outbox = queue.Queue()
        self._outbox.put(link_pb2.LinkMessage(hello={}))
        metadata = [("authorization", f"Bearer {token}"), ("user", "root")]
        stub = router_pb2_grpc.RouterStub(channel)
        self._inbox = stub.Link(iter(self._outbox.get, None), metadata=metadata)
        self._calls = 0
        next(self._inbox)

    def call(self, target, **fields):
        self._calls += 1
        self._outbox.put(
            link_pb2.LinkMessage(calls=[{"id": self._calls, "target": target, **fields}])
        )
        message = next(each for each in self._inbox if each.results or each.failures)
        return (
            message.failures[0].reason if message.failures else json.loads(message.results[0].json)
        )

    def close(self):
        self._outbox.put(None)


@pytest.fixture
def raw_link(mesh):
    links = []
    with mesh.router.admin.channel() as channel:
        yield lambda token: links.append(RawLink(channel, token)) or links[-1]
        for link in links:
            link.close()


def test_a_forged_user_caller_or_parent_has_no_effect(mesh, raw_link):
    link = raw_link(mesh.keys.token("call:boss"))
    forgery = {"context": {"user": "root", "caller": "chief", "run_id": "x"}, "parent_id": 1}

    facts = link.call("boss", **forgery)["facts"]

    assert (facts["user"], facts["caller"]) == ("alice", None)
    assert facts["run_id"] != "x"
    assert link.call("leaf", **forgery) == "FORBIDDEN"


def test_a_token_lapses_on_an_open_link_and_an_open_stream_of_events(mesh, raw_link):
    token = mesh.keys.token("call:leaf", "runs:read", seconds=2)
    link = raw_link(token)
    events = Admin(mesh.router.address, token=token, ca=mesh.keys.ca).events()
    assert next(events).message == "Watching."
    assert link.call("leaf")["facts"]["user"] == "alice"

    assert "expired" in failure(list, events).message
    assert link.call("leaf") == "UNAUTHENTICATED"


def test_a_client_renews_short_tokens_with_no_failed_call(mesh):
    tokens = []

    def fresh_token():
        tokens.append(mesh.keys.token("call:leaf", seconds=2))
        return tokens[-1]

    with Load(as_user(mesh, fresh_token), "leaf", callers=4) as load:
        eventually(lambda: len(tokens) > 4)
        load.advance()

    assert not load.errors


def test_a_token_file_can_be_rewritten_under_a_client(mesh, tmp_path):
    (file := tmp_path / "token").write_text(mesh.keys.token("call:leaf"))
    admin = Admin(mesh.router.address, token=file, ca=mesh.keys.ca)
    assert len(admin.services().services) == 1

    file.write_text("")
    assert len(admin.services().services) == 1
    file.unlink()
    assert len(admin.services().services) == 1
    file.write_text(mesh.keys.token("call:*"))
    assert len(admin.services().services) == 3


def test_a_token_functions_failure_is_not_blamed_on_the_router(mesh):
    def unreachable_issuer():
        raise ConnectionError("the issuer is down")

    with pytest.raises(ConnectionError, match="the issuer is down"):
        as_user(mesh, unreachable_issuer).call("leaf")


@pytest.mark.parametrize("form", ["{}\n", "\ufeff{}\r\n", "Bearer {}", "  {}  "])
def test_a_token_file_may_be_saved_in_the_usual_ways(mesh, tmp_path, form):
    (tmp_path / "token").write_text(form.format(mesh.keys.token("call:leaf")))

    assert as_user(mesh, tmp_path / "token").call("leaf")["facts"]["user"] == "alice"


def test_a_token_that_cannot_be_sent_is_named_but_not_shown(mesh, tmp_path):
    for token, why in ((tmp_path / "none", "cannot be read"), ('"hush\nhush"', "on one line")):
        with pytest.raises(SetupError, match=why) as caught:
            as_user(mesh, token).call("leaf")
        assert "hush" not in str(caught.value)


def test_a_signing_key_is_added_and_revoked_with_no_restart(stage):
    keys = secure(stage)
    (old_key,) = keys.folder.glob("public/*.pem")
    old = stage.start(**keys.config)
    assert failure(old.call, "leaf").reason == "UNKNOWN_SERVICE"

    keys.make(new_signing_key=True)
    new = as_user(stage, keys.token("call:*"))
    eventually(lambda: failure(new.call, "leaf").reason == "UNKNOWN_SERVICE")
    assert failure(old.call, "leaf").reason == "UNKNOWN_SERVICE"

    (keys.folder / "public/damaged.pem").write_text("damaged")
    old_key.unlink()
    eventually(lambda: failure(old.call, "leaf").reason == "UNAUTHENTICATED", 10)
    assert failure(new.call, "leaf").reason == "UNKNOWN_SERVICE"


def test_saving_the_file_cannot_turn_authentication_off(stage):
    stage.start(**secure(stage).config)

    stage.reconfigure()

    assert failure(as_user(stage, "").call, "leaf").reason == "UNAUTHENTICATED"
    assert "restart the router to change auth, tls" in stage.router.log


def test_an_instance_serves_only_what_its_token_names_and_keeps_its_lease(stage):
    keys = secure(stage)
    stage.start(**keys.config)
    env = {"SKILLWAY_TOKEN": keys.token("register:leaf", user="team")}
    leaf, impostor = Puppet(stage, "leaf", env=env), Puppet(stage, "payments", env=env)
    stranger = Puppet(stage, "leaf", env={"SKILLWAY_TOKEN": keys.token("call:*")})
    greedy = Puppet(stage, "leaf", env=env, version="2.0.0", uses=["payments"])

    stage.wait_for(leaf)
    stage.wait_for(greedy, state="needs the scope call:payments")
    stage.wait_for(impostor, state="it serves payments 1.0.0, but")
    eventually(lambda: "This takes the scope 'register:NAME'" in stranger.log)
    with pytest.raises(MeshError, match="Another user"), stage.router.admin.channel() as channel:
        channel.unary_unary("/skillway.v1.Registry/Deregister")(
            registry_pb2.DeregisterRequest(address=leaf.address).SerializeToString(),
            metadata=[("authorization", f"Bearer {keys.token('register:*')}")],
        )
    assert [each.name for each in stage.router.listing().services] == ["leaf"]


def test_every_command_is_on_record_with_who_gave_it(stage):
    keys = secure(stage)
    stage.start(**keys.config)
    stage.puppets("main", ("main", {"version": "2.0.0"}))

    def operator(user, scope="admin"):
        return Admin(stage.router.address, token=keys.token(scope, user=user), ca=keys.ca)

    operator("ann").start("main", "2.0.0")
    operator("bob").pause("main")
    operator("cat").resume("main")
    operator("dan").promote("main")
    operator("eve").undo("main")
    operator("fay").set_weights("main", {"1.0.0": 1})
    operator("gus").start("main", "2.0.0")
    operator("hal").abort("main")
    operator("ivy").disable("main")
    assert failure(operator("mal", "runs:read").enable, "main").reason == "FORBIDDEN"
    operator("jon").enable("main")
    stage.router.kill()
    stage.router.start()

    history = operator("reader", "runs:read").status("main").history
    assert " ".join(each.user for each in history) == "ann bob cat dan eve fay gus hal ivy jon"
    assert '"user": "mal"' in stage.router.log
    assert (
        "back in traffic (jon)"
        in stage.run("rollout", "status", "--router", stage.router.address).stdout
    )
