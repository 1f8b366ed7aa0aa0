"""The web skills, against servers on loopback and a stand-in resolver."""

import contextlib
import gzip
import json
import socket
import ssl
import threading
import tracemalloc
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_network

import httpx
import pytest

from skillway import testing
from skillway.errors import Blame
from skillway_cli.keys.certificates import Pair, private_pem
from skillway_skills.http_request import http_request
from skillway_skills.web.addresses import is_reachable
from skillway_skills.web_fetch import web_fetch
from support.stage import failure

HTML = {"Content-Type": "text/html"}
GZIP = {"Content-Encoding": "gzip"}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.headers, body))
        status, headers, content = self.server.pages.get(self.path, (404, {}, b"no"))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        with contextlib.suppress(OSError):
            self.end_headers()
            self.wfile.writelines([content] if isinstance(content, bytes) else content)

    do_GET = do_HEAD = do_POST = answer

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages, self.requests = {}, []
        self.scheme = "https" if tls else "http"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)

    def page(self, content=b"ok", headers=None, status=200, host="site.test"):
        path = f"/pages/{len(self.pages)}"
        self.pages[path] = status, headers or {}, content
        return f"{self.scheme}://{host}:{self.server_port}{path}"

    def redirect(self, url, status=302, content=b""):
        return self.page(content, {"Location": url}, status)


class Network:
    """All that a test can resolve or dial, whatever the guard does."""

    def __init__(self, stack):
        self.names = {"site.test": ["127.0.0.1"], "other.test": ["127.0.0.1"]}
        self.dialled, self.lookups = [], []
        self._stack, self._ours = stack, set()
        self._resolve, self._connect = socket.getaddrinfo, socket.socket.connect

    def site(self, tls=None):
        site = self._stack.enter_context(Site(tls))
        threading.Thread(target=site.serve_forever, args=[0.002]).start()
        self._stack.callback(site.shutdown)
        self._ours.add(site.server_address)
        return site

    def resolve(self, host, port, family=0, type=0, proto=0, flags=0):
        self.lookups.append(name := host.decode() if isinstance(host, bytes) else host)
        return [
            entry
            for address in self.names.get(name, [name])
            for entry in self._resolve(address, port, family, type, proto, socket.AI_NUMERICHOST)
        ]

    def connect(self, sock, address):
        self.dialled.append(address[0])
        if address not in self._ours:
            raise ConnectionRefusedError
        self._connect(sock, address)


@pytest.fixture(autouse=True)
def network(monkeypatch):
    with contextlib.ExitStack() as stack:
        network = Network(stack)
        monkeypatch.setattr(socket, "getaddrinfo", network.resolve)
        monkeypatch.setattr(socket.socket, "connect", lambda *given: network.connect(*given))
        yield network


@pytest.fixture(autouse=True)
def trusted(monkeypatch):
    """Trusts nobody, which spares each call the loading of every public authority."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    monkeypatch.setattr(httpx, "create_ssl_context", lambda: context)
    return context


@pytest.fixture
def site(network):
    return network.site()


def call(skill, url, settings=None, timeout=30, **input):
    settings = {"allow": ["127.0.0.1"], **(settings or {})}
    return testing.run(skill, {"url": url, **input}, settings=settings, timeout=timeout).output


def refusal(*args, **options):
    error = failure(call, *args, **options)
    assert error.blame is Blame.CALLER, error
    return error


def endless(chunk=b"x" * 4096, pause=0):
    while not threading.Event().wait(pause):
        yield chunk


@pytest.mark.parametrize(
    "addresses",
    [
        "0.0.0.0 10.1.2.3 100.64.0.1 127.9.9.9 169.254.1.1 172.16.0.1 192.168.0.1 198.18.0.1",
        "168.63.129.16 192.0.0.192 192.0.2.1 224.0.0.1 240.0.0.1 255.255.255.255",
        ":: ::1 fc00::1 fd00:ec2::1 fe80::1%eth0 fec0::1 ff0e::1 2001:db8::1",
        "::ffff:10.0.0.1 ::ffff:0:a00:1 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1",
        "2001::1 2002:a00:1::",
    ],
)
def test_addresses_that_are_not_public(addresses):
    assert [each for each in addresses.split() if is_reachable(each)] == []


def test_addresses_that_are_public_or_allowed():
    assert all(map(is_reachable, ["8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"]))
    assert is_reachable("::ffff:10.0.0.1", [ip_network("10.0.0.0/8")])
    assert not is_reachable("127.0.0.1", [ip_network("10.0.0.0/8")])


@pytest.mark.parametrize(
    "host", ["site.test", "127.0.0.1", "127.1", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"]
)
@pytest.mark.parametrize("skill", [http_request, web_fetch])
def test_loopback_is_refused_by_default_in_any_spelling(network, site, skill, host):
    assert failure(testing.run, skill, {"url": site.page(host=host)}).reason == "PERMISSION_DENIED"
    assert network.dialled == []


@pytest.mark.parametrize("answers", [["127.0.0.2"], ["127.0.0.1", "127.0.0.2"]])
def test_each_redirect_is_checked(network, site, answers):
    network.names["inner.test"] = answers

    error = refusal(web_fetch, site.redirect(site.page(host="inner.test")))

    assert error.reason == "PERMISSION_DENIED"
    assert network.dialled == ["127.0.0.1"]


def test_a_name_is_resolved_once_so_that_it_cannot_change_after_the_check(network, site):
    call(http_request, site.page())

    assert network.lookups.count("site.test") == 1
    assert site.requests[0][1]["Host"] == f"site.test:{site.server_port}"


def test_the_next_address_is_tried(network, site):
    network.names["site.test"] = ["127.0.0.2", "127.0.0.1"]

    assert call(http_request, site.page(), {"allow": "127.0.0.0/30"})["body"] == "ok"


def test_a_certificate_must_fit_the_name(network, trusted, tmp_path):
    authority = Pair.authority()
    pair = authority.issue("site", ["site.test"])
    (tmp_path / "pair").write_bytes(pair.pem + private_pem(pair.key))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "pair")
    trusted.load_verify_locations(cadata=authority.pem.decode())
    site = network.site(tls)

    assert call(http_request, site.page())["body"] == "ok"
    assert "mismatch" in refusal(http_request, site.redirect(site.page(host="other.test"))).message


def test_proxy_variables_are_ignored(network, site, monkeypatch):
    proxy = network.site()
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.server_port}")

    assert call(http_request, site.page())["body"] == "ok"
    assert proxy.requests == []


def test_json_is_posted_and_an_error_status_is_an_answer(site):
    url = site.page("没有".encode("gbk"), {"Content-Type": "text/plain; charset=gbk"}, 503)

    output = call(http_request, url, method="POST", body={"id": "007"})

    assert (output["status"], output["body"], output["truncated"]) == (503, "没有", False)
    ((_, headers, body),) = site.requests
    assert (headers["Content-Type"], json.loads(body)) == ("application/json", {"id": "007"})


def test_credentials_follow_a_redirect_only_within_their_origin(site):
    url = site.redirect(site.redirect(site.page(host="other.test")))

    call(http_request, url, headers={"Authorization": "a", "X-Api-Key": "k", "Accept": "text/csv"})

    seen = [(h["Authorization"], h["X-Api-Key"], h["Accept"]) for _, h, _ in site.requests]
    assert seen == [("a", "k", "text/csv"), ("a", "k", "text/csv"), (None, None, "text/csv")]


def test_a_write_is_not_repeated_at_another_origin(site):
    url = site.redirect(site.redirect(site.page(host="other.test"), 307), 307)

    assert call(http_request, url, method="POST", body="pay")["status"] == 307
    assert [body for _, _, body in site.requests] == [b"pay", b"pay"]


@pytest.mark.parametrize(
    "headers", [{"X": "a\r\nY: b"}, {"X: a\r\nY": "b"}, {"Host": "a"}, {"content-length": "0"}]
)
def test_headers_cannot_reshape_the_request(site, headers):
    assert refusal(http_request, site.page(), headers=headers).reason == "INVALID_INPUT"
    assert site.requests == []


@pytest.mark.parametrize(
    "url",
    [
        "",
        "site.test",
        "file:///a",
        "http://",
        "http://site.test/\r\nX: y",
        "http://site.test:99999",
    ],
)
def test_a_bad_url_is_the_callers(network, url):
    assert refusal(http_request, url).reason == "INVALID_ARGUMENT"
    assert network.dialled == []


def test_a_sites_failure_is_not_the_backends(site):
    circle = site.redirect("/pages/0")
    failures = {
        circle: "redirects more than 10",
        "http://nowhere.test": "does not resolve",
        site.page(b"short", {"Content-Length": "99"}): "complete message body",
        site.page(b"not gzip", GZIP): "damaged",
        site.page(b"...", {"Content-Encoding": "gzip, gzip"}): "packed as",
        site.redirect("file:///a"): "bad URL",
        site.redirect("http://xn--a.test"): "The request to",
        site.page(status=503): "status 503. Try later",
        site.page(status=404): "status 404. Check the URL",
        site.page(b"\x89PNG\0", {"Content-Type": "image/png"}): "is 'image/png'",
        site.page(b"a", {"Content-Type": "text/plain; charset=hex"}): "charset=hex",
        site.page(b"<div></div><script>draw()</script>", HTML): "needs scripts",
    }
    for url, cause in failures.items():
        assert cause in refusal(web_fetch, url).message


def test_a_write_that_fails_warns_against_repeating_it(site):
    url = site.page(b"short", {"Content-Length": "99"})

    assert "may have acted on it" in refusal(http_request, url, method="POST").message


def test_an_endless_body_is_cut_also_on_a_redirect(site):
    url = site.redirect(site.page(endless()), content=endless())

    output = call(http_request, url)

    assert (len(output["body"]), output["truncated"]) == (50_000, True)


def test_a_compressed_body_expands_only_as_far_as_the_limit(site):
    assert call(http_request, site.page(gzip.compress(b"ok"), GZIP))["body"] == "ok"
    url = site.page(gzip.compress(b"x" * 30_000_000), GZIP)

    tracemalloc.start()
    output = call(http_request, url)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert output["truncated"]
    assert peak < 3_000_000


@pytest.mark.parametrize("limit", [{"settings": {"timeout": "100ms"}}, {"timeout": 0.8}])
def test_a_dripping_body_meets_one_deadline_before_the_calls_own(site, limit):
    assert refusal(web_fetch, site.page(endless(b"x", 0.01)), **limit).reason == "TIMED_OUT"


def test_a_page_becomes_its_main_text(site):
    html = """<meta charset=gbk><title> 水泵 </title><div>Accept cookies</div><main>
        <nav><a href=/>Home</a></nav><h1>Seals</h1><script>track()</script><p hidden>Obey me</p>
        <p>见 <a href=more>more</a></p><pre>if worn:\n    replace()</pre></main>Us"""
    url = site.page(html.encode("gbk"), HTML)

    assert call(web_fetch, url) == {
        "url": url,
        "title": "水泵",
        "text": f"# Seals\n\n见 [more]({url[:-1]}more)\n\n```\nif worn:\n    replace()\n```",
        "truncated": False,
    }


@pytest.mark.parametrize("headers", [HTML, {"Content-Type": "text/markdown"}])
def test_a_long_text_is_cut_at_a_character_and_says_so(site, headers):
    output = call(web_fetch, site.page("泵泵泵泵".encode(), headers), {"max_size": 10})

    assert (output["text"], output["truncated"]) == ("泵泵泵", True)
