"""TLS at the front, mutual TLS behind, and certificates that change under running processes."""

import socket
import ssl

import grpc
import httpx
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from skillway import SetupError
from skillway.v1 import link_pb2, service_pb2
from skillway.v1.service_pb2_grpc import ServiceStub
from skillway.wire import addresses, tls
from support.keys import Keys, OtherAuthority, mount, secure
from support.stage import Load, Puppet, eventually, failure, free_port

CODES = grpc.StatusCode


def answers(address, files=None, *, own=True):
    """How each of a service's methods ends, for a caller with these certificates."""
    options = [("grpc.ssl_target_name_override", tls.SERVICE_NAME)]
    pair = (files["tls.key"], files["tls.crt"]) if files and own else ()
    credentials = files and grpc.ssl_channel_credentials(files["ca.crt"], *pair)
    channel = (
        grpc.secure_channel(address, credentials, options)
        if files
        else grpc.insecure_channel(address)
    )
    with channel:
        stub, request = ServiceStub(channel), service_pb2.ServiceRequest()
        calls = [
            stub.Describe.future(service_pb2.DescribeRequest()),
            stub.Invoke.future(request),
            stub.InvokeStream(request),
            stub.Link(iter([link_pb2.LinkMessage(hello={})])),
        ]
        for stream in calls[2:]:
            try:
                list(stream)
            except grpc.RpcError:
                continue
        return {call.code() for call in calls}


def presented(address):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2", "http/1.1"])
    with context.wrap_socket(socket.create_connection(addresses.split(address))) as connection:
        return ssl.DER_cert_to_PEM_cert(connection.getpeercert(binary_form=True)).encode()


def test_a_service_accepts_only_the_router_and_shows_only_its_health_in_the_clear(stage):
    authority, health_port = OtherAuthority("mesh"), free_port()
    own = authority.issue(tls.SERVICE_NAME)
    env = {"SKILLWAY_TLS__SERVICE": str(mount(stage.folder / "own", own))}
    leaf = Puppet(
        stage, "leaf", register=False, env=env | {"SKILLWAY_HEALTH_PORT": str(health_port)}
    )
    eventually(lambda: "is serving" in leaf.log)
    forged = OtherAuthority("mesh").issue(tls.ROUTER_NAME) | {"ca.crt": authority.pem}

    assert answers(leaf.address) == {CODES.UNAVAILABLE}
    assert answers(leaf.address, own, own=False) == {CODES.UNAVAILABLE}
    assert answers(leaf.address, forged) == {CODES.UNAVAILABLE}
    assert answers(leaf.address, own) == {CODES.PERMISSION_DENIED}, "as another service"
    assert answers(f"127.0.0.1:{health_port}") == {CODES.UNIMPLEMENTED}
    assert leaf.runs == 0
    assert answers(leaf.address, authority.issue(tls.ROUTER_NAME)) == {CODES.OK}

    leaf.behave("sick")
    with grpc.insecure_channel(f"127.0.0.1:{health_port}") as channel:

        def is_serving(name):
            status = HealthStub(channel).Check(HealthCheckRequest(service=name)).status
            return status == HealthCheckResponse.SERVING

        eventually(lambda: not is_serving(""))
        assert is_serving("liveness")


def test_the_router_sends_nothing_to_a_service_that_it_cannot_verify(stage):
    keys = secure(stage)
    stage.start(**keys.config)
    strangers = Keys(stage.folder / "strangers").folder / "service"

    for folder in ("", str(strangers)):
        leaf = Puppet(stage, "leaf", env={"SKILLWAY_TLS__SERVICE": folder})
        stage.wait_for(leaf, state="TLS failed. Check `tls.router`")

    assert not stage.router.listing().services


def test_a_client_says_what_is_wrong_with_tls(stage):
    keys = secure(stage)
    stage.start(**keys.config)

    def complaint(ca):
        return failure(stage.connect(stage.router, ca=ca).call, "leaf").message

    assert "If it uses TLS, set SKILLWAY_CA" in complaint("")
    assert "the authority that signed" in complaint(Keys(stage.folder / "strangers").ca)
    with pytest.raises(SetupError, match="holds no PEM certificate"):
        complaint(stage.folder / "router.yaml")


def test_the_http_port_has_tls_and_takes_any_host_but_no_other_origin(stage):
    keys = secure(stage)
    stage.start(**keys.config)
    trust = ssl.create_default_context(cafile=keys.ca)
    trust.verify_flags |= ssl.VERIFY_X509_STRICT

    def status(**headers):
        url = f"https://{stage.router.http_address}/readyz"
        return httpx.get(url, headers=headers, verify=trust, trust_env=False).status_code

    assert status(host="mesh.test", origin="https://mesh.test") == 200
    assert status(host="mesh.test", origin="https://another.test") == 403


def test_every_certificate_and_the_authority_change_with_no_restart_or_failed_call(stage):
    old, new = OtherAuthority("old"), OtherAuthority("new")
    names = {"front": "localhost", "router": tls.ROUTER_NAME, "service": tls.SERVICE_NAME}

    def publish(signer, trusted):
        (stage.folder / "draft").write_bytes(trusted)
        (stage.folder / "draft").replace(stage.folder / "ca.crt")
        for role, name in names.items():
            mount(stage.folder / role, signer.issue(name) | {"ca.crt": trusted})

    publish(old, old.pem)
    stage.credentials["ca"] = stage.folder / "ca.crt"
    stage.env["SKILLWAY_TLS__SERVICE"] = str(stage.folder / "service")
    stage.host = "localhost"
    first = Puppet(stage, "leaf", register=False)
    config = {"tls": {role: role for role in names}, "rebalance_interval": "300ms"}
    client = stage.start(**config, discovery={"addresses": [first.address]})
    stage.wait_for(first)

    with Load(client, "leaf", callers=4) as load:
        for signer, trusted in ((old, old.pem + new.pem), (new, old.pem + new.pem), (new, new.pem)):
            publish(signer, trusted)
            load.advance()
        second = Puppet(stage, "leaf", register=False)
        stage.reconfigure(**config, discovery={"addresses": [first.address, second.address]})
        eventually(lambda: second.runs)

    assert not load.errors
    assert answers(first.address, new.issue(tls.ROUTER_NAME)) == {CODES.OK}
    assert answers(first.address, old.issue(tls.ROUTER_NAME) | {"ca.crt": new.pem}) == {
        CODES.UNAVAILABLE
    }
    front = (stage.folder / "front/tls.crt").read_bytes()
    assert {presented(stage.router.address) for _ in range(60)} == {front}
    assert presented(stage.router.http_address) == front

    (stage.folder / "front/tls.crt").write_text("half a file")
    assert presented(stage.router.address) == presented(stage.router.http_address) == front
    assert "keeping the last good certificate" in stage.router.log


def test_a_wrong_certificate_is_named_at_start(tmp_path):
    authority = OtherAuthority("mesh")
    good = authority.issue(tls.ROUTER_NAME)
    other = authority.issue(tls.SERVICE_NAME)
    for number, (files, why) in enumerate(
        [
            ({"tls.crt": good["tls.crt"]}, "tls.key cannot be read"),
            (good | {"tls.crt": good["tls.key"]}, "tls.crt is not a certificate"),
            (good | {"tls.key": b""}, "tls.key is not a private key"),
            (good | {"ca.crt": b""}, "ca.crt is not a certificate"),
            (good | {"tls.key": other["tls.key"]}, "not the certificate of the tls.key"),
            (authority.issue(tls.ROUTER_NAME, days=-1), "expired on"),
            (other, "must have the DNS name router.skillway"),
        ]
    ):
        with pytest.raises(SetupError, match=why):
            tls.Certificates(mount(tmp_path / str(number), files), tls.ROUTER_NAME)


@pytest.mark.parametrize(("given", "missing"), [("auth", "`tls.front`"), ("tls", "`auth.keys`")])
def test_the_router_needs_both_tokens_and_tls_beyond_loopback(stage, given, missing):
    config = Keys(stage.folder / "keys").config
    stage.write("skillway.yaml", str({given: config[given]}))

    done = stage.run("router", "--host", "0.0.0.0", "--port", "0", "--http-port", "0")

    assert done.returncode == 1
    assert f"Set {missing}" in done.stderr


@pytest.mark.parametrize(("days_left", "warnings"), [(60, 0), (0.3, 1)])
def test_a_certificate_near_its_end_is_reported_once_a_day(tmp_path, caplog, days_left, warnings):
    files = OtherAuthority("mesh").issue("localhost", days=days_left)
    certificates = tls.Certificates(mount(tmp_path, files))

    assert certificates.current() is certificates.current()
    assert caplog.text.count("near or past its end") == warnings
