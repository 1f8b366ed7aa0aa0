"""The folder that holds one mesh's keys.

ca.crt                    what callers trust
authority/                signs the certificates, and stays here
front/ router/ service/   for the settings under `tls`
signing.key               signs tokens, and stays here
public/                   for `auth.keys`
"""

import math
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import jwt
from cryptography import x509

from skillway.errors import SetupError
from skillway.wire import tls
from skillway_cli.keys import certificates
from skillway_cli.keys.certificates import Pair
from skillway_router.access.keys import OWN_ALGORITHM, OWN_AUDIENCE, OWN_ISSUER, key_id

T = TypeVar("T")

_SIGNING_KEY = "signing.key"


class Vault:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def prepare(self, hosts: Iterable[str], *, renew: bool, new_signing_key: bool) -> Iterator[str]:
        """Make whatever is missing or asked for, and yield the name of each."""
        hosts = ["localhost", "127.0.0.1", "::1", *map(certificates.check_host, hosts)]
        if not self._has("authority") and not self._has(_SIGNING_KEY):
            if any(self.folder.glob("*")):
                raise SetupError(f"{self.folder} holds other files. Name a new folder with --keys.")
            self._write(".gitignore", b"*\n")
            self._write_pair("authority", authority := Pair.authority())
            self._write(tls.CA_FILE, authority.pem)
            yield "an authority"
        front = f"front/{tls.CHAIN_FILE}"
        known = self._load(front, certificates.hosts_of) if self._has(front) else []
        for role, names in (
            ("front", list(dict.fromkeys(known + hosts))),
            ("router", [tls.ROUTER_NAME]),
            ("service", [tls.SERVICE_NAME]),
        ):
            is_whole = self._has(f"{role}/{tls.CA_FILE}") and (role != "front" or names == known)
            if renew or not is_whole:
                issued = self._authority().issue(
                    f"Skillway {role}", names, for_client=role == "router"
                )
                self._write_pair(role, issued)
                self._write(f"{role}/{tls.CA_FILE}", self.read(tls.CA_FILE))
                yield f"the {role} certificate"
        if new_signing_key or not self._has(_SIGNING_KEY):
            key = certificates.new_key()
            self._write(f"public/{key_id(key.public_key())}.pem", certificates.public_pem(key))
            self._write(_SIGNING_KEY, certificates.private_pem(key))
            yield f"the signing key {key_id(key.public_key())}"

    def sign(self, user: str, scopes: Iterable[str], seconds: float) -> str:
        key, now = self._load(_SIGNING_KEY, certificates.load_key), time.time()
        claims = {
            "iss": OWN_ISSUER,
            "aud": OWN_AUDIENCE,
            "sub": user,
            "scope": " ".join(scopes),
            "iat": int(now),
            "exp": math.ceil(now + seconds),
        }
        header = {"kid": key_id(key.public_key())}
        return jwt.encode(claims, jwt.Key.load(key, OWN_ALGORITHM), OWN_ALGORITHM, header)

    def read(self, name: str) -> bytes:
        try:
            return (self.folder / name).read_bytes()
        except OSError as error:
            raise SetupError(
                f"{self.folder / name} cannot be read: {error.strerror}. "
                "Run `skillway keys`, or name the folder with --keys."
            ) from None

    def _authority(self) -> Pair:
        return Pair(
            self._load(f"authority/{tls.CHAIN_FILE}", x509.load_pem_x509_certificate),
            self._load(f"authority/{tls.KEY_FILE}", certificates.load_key),
        )

    def _load(self, name: str, parse: Callable[[bytes], T]) -> T:
        try:
            return parse(self.read(name))
        except (ValueError, TypeError, x509.ExtensionNotFound):
            raise SetupError(
                f"{self.folder / name} is not as `skillway keys` wrote it. Restore it."
            ) from None

    def _has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def _write_pair(self, role: str, pair: Pair) -> None:
        self._write(f"{role}/{tls.KEY_FILE}", certificates.private_pem(pair.key))
        self._write(f"{role}/{tls.CHAIN_FILE}", pair.pem)

    def _write(self, name: str, content: bytes) -> None:
        file = self.folder / name
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            file.parent.mkdir(0o700, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
                draft.write(content)
            Path(draft.name).replace(file)
        except OSError as error:
            raise SetupError(f"Cannot write {file}: {error.strerror}.") from None
