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
from typing import NamedTuple, TypeVar

import jwt
from cryptography import x509

from skillway.errors import SetupError
from skillway.wire import tls
from skillway_cli.keys import certificates
from skillway_cli.keys.certificates import Pair
from skillway_router.access.keys import OWN_ALGORITHM, OWN_AUDIENCE, OWN_ISSUER, key_id

T = TypeVar("T")

_SIGNING_KEY = "signing.key"
_ROLES = ("front", "router", "service")


class Changes(NamedTuple):
    renew: bool = False
    new_signing_key: bool = False
    new_authority: bool = False
    drop_old_authority: bool = False


_NONE = Changes()


class Vault:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def prepare(self, hosts: Iterable[str] = (), changes: Changes = _NONE) -> list[str]:
        """Make whatever is missing or asked for, and return the name of each."""
        hosts = ["localhost", "127.0.0.1", "::1", *map(certificates.check_host, hosts)]
        if is_new := not self._has("authority") and not self._has(_SIGNING_KEY):
            if any(self.folder.glob("*")):
                raise SetupError(f"{self.folder} holds other files. Name a new folder with --keys.")
            self._write(".gitignore", b"*\n")
        if is_new or changes.new_authority:
            self._write_pair("authority", Pair.authority())
        return [
            *self._issue(hosts, renew=changes.renew),
            *self._spread_trust(only_current=changes.drop_old_authority),
            *self._publish_signing_key(new=changes.new_signing_key),
        ]

    def _issue(self, hosts: list[str], *, renew: bool) -> Iterator[str]:
        front = f"front/{tls.CHAIN_FILE}"
        known = self._load(front, certificates.hosts_of) if self._has(front) else []
        wanted = [list(dict.fromkeys(known + hosts)), [tls.ROUTER_NAME], [tls.SERVICE_NAME]]
        for role, names in zip(_ROLES, wanted, strict=True):
            is_whole = all(self._has(f"{role}/{file}") for file in (tls.CHAIN_FILE, tls.KEY_FILE))
            if renew or not is_whole or (role == "front" and names != known):
                pair = self._authority().issue(
                    f"Skillway {role}", names, for_client=role == "router"
                )
                self._write_pair(role, pair)
                yield f"the {role} certificate"

    def _spread_trust(self, *, only_current: bool) -> Iterator[str]:
        trusted = self.read(tls.CA_FILE) if self._has(tls.CA_FILE) else b""
        if only_current:
            for role in _ROLES:
                issued = self._load(f"{role}/{tls.CHAIN_FILE}", x509.load_pem_x509_certificate)
                if issued.issuer != self._authority().certificate.subject:
                    raise SetupError(
                        f"The {role} certificate is the old authority's. --renew first."
                    )
            trusted = b""
        # The authority may have been put somewhere safer, until it is next needed.
        if (not trusted or self._has("authority")) and self._authority().pem not in trusted:
            trusted += self._authority().pem
        files = [tls.CA_FILE, *(f"{role}/{tls.CA_FILE}" for role in _ROLES)]
        if stale := [file for file in files if not self._has(file) or self.read(file) != trusted]:
            for file in stale:
                self._write(file, trusted)
            yield tls.CA_FILE

    def _publish_signing_key(self, *, new: bool) -> Iterator[str]:
        if new or not self._has(_SIGNING_KEY):
            self._write(_SIGNING_KEY, certificates.private_pem(certificates.new_key()))
        key = self._load(_SIGNING_KEY, certificates.load_key)
        if not self._has(public := f"public/{key_id(key.public_key())}.pem"):
            self._write(public, certificates.public_pem(key))
            yield f"the signing key of {public}"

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
        if not self._has("authority"):
            raise SetupError(f"{self.folder / 'authority'} is missing. Put it back.")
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
