"""Keys as `skillway keys` makes them, and as others do."""

import contextlib
import json
import os
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from skillway_cli.keys.vault import Changes, Vault

EVERYTHING = ("call:*", "register:*", "admin")
PEM = serialization.Encoding.PEM


class Keys(Vault):
    def __init__(self, folder):
        super().__init__(folder)
        self.ca = folder / "ca.crt"
        self.make()

    def make(self, **changes):
        self.prepare([], Changes(**changes))

    def token(self, *scopes, user="alice", seconds=600):
        return self.sign(user, scopes, seconds)

    @property
    def config(self):
        tls = {role: str(self.folder / role) for role in ("front", "router", "service")}
        return {"auth": {"keys": str(self.folder / "public")}, "tls": tls}


def secure(stage):
    """Make keys, and have the stage's own clients and puppets use them."""
    keys = Keys(stage.folder / "keys")
    token = keys.token(*EVERYTHING, user="stage")
    stage.credentials = {"token": token, "ca": keys.ca}
    stage.env |= {
        "SKILLWAY_TOKEN": token,
        "SKILLWAY_CA": str(keys.ca),
        "SKILLWAY_TLS__SERVICE": str(keys.folder / "service"),
    }
    return keys


def sign(claims, key, algorithm, **header):
    return jwt.encode(claims, jwt.Key.load(key, algorithm), algorithm, header)


def rsa_key():
    return rsa.generate_private_key(65537, 2048)


class OtherAuthority:
    """Issues as cert-manager does by default: RSA in PKCS #1, no subject and no stated use."""

    def __init__(self, name):
        self._key = rsa_key()
        self._name = x509.Name.from_rfc4514_string(f"CN={name}")
        self.pem = self._sign(self._name, self._key, x509.BasicConstraints(True, None), 90)

    def issue(self, host, days=90):
        key, names = rsa_key(), x509.SubjectAlternativeName([x509.DNSName(host)])
        form = serialization.PrivateFormat.TraditionalOpenSSL
        return {
            "tls.crt": self._sign(x509.Name([]), key, names, days),
            "tls.key": key.private_bytes(PEM, form, serialization.NoEncryption()),
            "ca.crt": self.pem,
        }

    def _sign(self, subject, key, extension, days):
        now = datetime.now(UTC)
        draft = x509.CertificateBuilder(
            self._name,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - timedelta(days=5),
            now + timedelta(days=days),
        )
        signed = draft.add_extension(extension, critical=True).sign(self._key, hashes.SHA256())
        return signed.public_bytes(PEM)


def mount(folder, files):
    """As the kubelet writes a Secret: links into a folder that is swapped whole."""
    version = folder / f"..{time.monotonic_ns()}"
    version.mkdir(parents=True)
    for name, content in files.items():
        (version / name).write_bytes(content)
    (folder / "..next").symlink_to(version.name)
    (folder / "..next").replace(folder / "..data")
    for name in files.keys() - set(os.listdir(folder)):  # noqa: PTH208
        (folder / name).symlink_to(f"..data/{name}")
    return folder


class Issuer:
    """Publishes a JWKS on loopback, and signs with its keys."""

    name = "https://issuer.test"

    def __init__(self):
        self.keys = {"first": rsa_key()}
        self.is_down = False
        self.fetches = 0

    def token(self, kid="first", key=None, **changes):
        claims = {"iss": self.name, "aud": "mesh", "sub": "carol", "exp": time.time() + 600}
        claims = {"scope": "openid call:leaf", **claims, **changes}
        claims = {name: value for name, value in claims.items() if value is not None}
        return sign(claims, key or self.keys[kid], "RS256", kid=kid)

    def key_set(self):
        to_jwk = jwt.algorithms.RSAAlgorithm.to_jwk
        keys = [to_jwk(key.public_key(), True) | {"kid": kid} for kid, key in self.keys.items()]
        return {"keys": [*keys, {"kty": "oct", "kid": "shared", "k": "c2VjcmV0" * 8}]}

    @contextlib.contextmanager
    def serving(self):
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                issuer.fetches += 1
                self.send_response(503 if issuer.is_down else 200)
                self.end_headers()
                self.wfile.write(json.dumps(issuer.key_set()).encode())

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            url = f"http://127.0.0.1:{server.server_port}/keys"
            self.config = {"jwks_url": url, "issuer": self.name, "audience": "mesh"}
            yield self
            server.shutdown()
