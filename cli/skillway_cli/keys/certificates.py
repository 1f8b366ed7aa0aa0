"""A private certificate authority, and what it issues."""

import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from skillway.errors import SetupError
from skillway.hints import quoted

AUTHORITY_LIFETIME = timedelta(days=3650)
LIFETIME = timedelta(days=365)
_CLOCK_SKEW = timedelta(hours=1)
_PEM = serialization.Encoding.PEM

PrivateKey = ec.EllipticCurvePrivateKey


def new_key() -> PrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def private_pem(key: PrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def public_pem(key: PrivateKey) -> bytes:
    return key.public_key().public_bytes(_PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


def load_key(text: bytes) -> PrivateKey:
    """Raises `ValueError` or `TypeError` for anything but what `private_pem` wrote."""
    if not isinstance(key := serialization.load_pem_private_key(text, None), PrivateKey):
        raise ValueError("not an elliptic-curve key")
    return key


@dataclass(frozen=True)
class Pair:
    certificate: x509.Certificate
    key: PrivateKey

    @property
    def pem(self) -> bytes:
        return self.certificate.public_bytes(_PEM)

    @classmethod
    def authority(cls) -> Self:
        key = new_key()
        # A name of its own, so that two authorities can share a file during a change-over.
        name = _subject(f"Skillway authority {x509.random_serial_number() % 2**32:08x}")
        draft = _draft(name, key, AUTHORITY_LIFETIME, is_authority=True).issuer_name(name)
        return cls(draft.sign(key, hashes.SHA256()), key)

    def issue(self, title: str, hosts: Iterable[str], *, for_client: bool = False) -> Self:
        key = new_key()
        use = ExtendedKeyUsageOID.CLIENT_AUTH if for_client else ExtendedKeyUsageOID.SERVER_AUTH
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        draft = (
            _draft(_subject(title), key, LIFETIME, is_authority=False)
            .issuer_name(self.certificate.subject)
            .add_extension(x509.SubjectAlternativeName(map(_host, hosts)), critical=False)
            .add_extension(x509.ExtendedKeyUsage([use]), critical=False)
            .add_extension(signer, critical=False)
        )
        return type(self)(draft.sign(self.key, hashes.SHA256()), key)


def hosts_of(pem: bytes) -> list[str]:
    extensions = x509.load_pem_x509_certificate(pem).extensions
    names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    return [str(name.value) for name in names]


def check_host(text: str) -> str:
    return str(_host(text).value)


def _host(text: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(text))
    except ValueError:
        if len(text) > 253 or not re.fullmatch(
            r"(\*\.)?([a-z0-9-]{1,63}\.)*[a-z0-9-]{1,63}", text.lower()
        ):
            raise SetupError(
                f"{quoted(text)} is not a host name or an IP address. Leave out any scheme or port."
            ) from None
        return x509.DNSName(text.lower())


def _subject(title: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, title)])


def _draft(
    subject: x509.Name, key: PrivateKey, lifetime: timedelta, *, is_authority: bool
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + lifetime)
        .add_extension(x509.BasicConstraints(is_authority, None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )
