"""The public keys that tokens are checked with: a folder's, and an issuer's."""

import asyncio
import contextlib
import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jwt
import structlog
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    PublicFormat,
    load_pem_public_key,
)
from jwt.algorithms import ECAlgorithm

from skillway import tasks
from skillway.errors import SetupError
from skillway_router.config.security import Auth

# The tokens that `skillway token` signs.
OWN_ISSUER = OWN_AUDIENCE = "skillway"
OWN_ALGORITHM = "ES256"

FOLDER_INTERVAL = 0.5
JWKS_INTERVAL = 300.0
JWKS_PAUSE = 2.0  # Anyone can make up a key's id, and must not make the router hammer the issuer.
JWKS_TIMEOUT = 5.0
MAX_JWKS_BYTES = 2**20

log = structlog.get_logger()


@dataclass(frozen=True)
class Signer:
    """A key, and what a token that it signed must say."""

    key: jwt.PyJWK
    issuer: str = OWN_ISSUER
    audience: str = OWN_AUDIENCE
    user_claim: str = "sub"
    scope_claim: str = "scope"


def key_id(key: PublicKeyTypes) -> str:
    encoded = key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return hashlib.sha256(encoded).hexdigest()[:16]


class KeyFolder:
    """Each `.pem` file is a key, and removing it revokes every token that it signed."""

    def __init__(self, folder: Path, on_change: Callable[[], None]) -> None:
        self._folder = folder
        self._on_change = on_change
        self._files = self._read()
        self.signers, faults = self._parse(self._files)
        if faults or not self.signers:
            fault = faults[0] if faults else f"{folder} holds no .pem file."
            raise SetupError(f"auth.keys: {fault} `skillway keys` makes the keys.")

    async def follow(self) -> None:
        async for files in tasks.settled_changes(self._read, self._files, FOLDER_INTERVAL):
            self.signers, faults = self._parse(files)
            self._on_change()
            for fault in faults:
                log.error(f"auth.keys: {fault}")
            log.info(f"trusting the {len(self.signers)} keys in {self._folder}")

    def _read(self) -> dict[Path, bytes]:
        files = {}
        for file in sorted(self._folder.glob("*.pem")):
            with contextlib.suppress(OSError):
                files[file] = file.read_bytes()
        return files

    @staticmethod
    def _parse(files: dict[Path, bytes]) -> tuple[list[Signer], list[str]]:
        signers, faults = [], []
        for file, text in files.items():
            try:
                key: Any = load_pem_public_key(text)
                fields = ECAlgorithm.to_jwk(key, as_dict=True) | {"kid": key_id(key)}
                signers.append(Signer(jwt.PyJWK(fields)))
            except (ValueError, UnsupportedAlgorithm, jwt.PyJWTError):
                faults.append(f"{file} is not a public elliptic-curve key in PEM form.")
        return signers, faults


class IssuerKeys:
    """An issuer's JWKS. While the issuer is away, the last keys stay."""

    def __init__(self, auth: Auth, on_change: Callable[[], None]) -> None:
        self.signers: list[Signer] = []
        self.trouble: str | None = None
        self._auth = auth
        self._on_change = on_change
        self._published = b""
        self._fetching: asyncio.Task[None] | None = None
        self._next_fetch = 0.0

    async def follow(self) -> None:
        try:
            while True:
                await self.refresh()
                await asyncio.sleep(5 * JWKS_PAUSE if self.trouble else JWKS_INTERVAL)
        finally:
            await tasks.stop(*filter(None, [self._fetching]))

    async def refresh(self) -> None:
        """Callers share one fetch, which goes on even if they give up."""
        if not self._fetching or (self._fetching.done() and time.monotonic() >= self._next_fetch):
            self._fetching = asyncio.create_task(self._update())
        await asyncio.shield(self._fetching)

    async def _update(self) -> None:
        import httpx  # Most routers have no issuer.

        try:
            self._adopt(await self._fetch())
            self.trouble = None
        except (httpx.HTTPError, TimeoutError, ValueError, jwt.PyJWTError) as error:
            cause = str(error).partition("\n")[0] or type(error).__name__
            if cause != self.trouble:
                log.error(f"auth.jwks_url gave no keys, so the last ones stay: {cause}")
            self.trouble = cause
        finally:
            self._next_fetch = time.monotonic() + JWKS_PAUSE

    async def _fetch(self) -> bytes:
        import httpx

        url, body = str(self._auth.jwks_url), b""
        async with (
            asyncio.timeout(JWKS_TIMEOUT),
            # Plain HTTP is only for loopback, where a proxy has no business.
            await asyncio.to_thread(httpx.AsyncClient, trust_env=url.startswith("https")) as client,
            client.stream("GET", url) as response,
        ):
            async for chunk in response.raise_for_status().aiter_bytes():
                if len(body := body + chunk) > MAX_JWKS_BYTES:
                    raise ValueError("its answer is over 1 MiB")
        return body

    def _adopt(self, published: bytes) -> None:
        if published == self._published:
            return
        auth, document = self._auth, json.loads(published)
        if not isinstance(document, dict):
            raise ValueError("its answer is not a key set")
        self.signers = [
            Signer(key, str(auth.issuer), auth.audience, auth.user_claim, auth.scope_claim)
            for key in jwt.PyJWKSet.from_dict(document).keys
            if key.key_type != "oct" and key.public_key_use in (None, "sig")
        ]
        self._published = published
        self._on_change()
