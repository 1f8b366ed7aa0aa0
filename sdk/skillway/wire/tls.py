"""Certificates that are read afresh for each new connection, so that they rotate in place."""

import logging
import ssl
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import grpc

from skillway.errors import SetupError

# Instances are dialed by address, so each end of the mesh is known by a fixed name instead.
ROUTER_NAME = "router.skillway"
SERVICE_NAME = "service.skillway"
# As in a Kubernetes TLS Secret.
CHAIN_FILE, KEY_FILE, CA_FILE = "tls.crt", "tls.key", "ca.crt"

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Bundle:
    chain: bytes
    key: bytes
    authorities: bytes | None


class Certificates:
    """A folder's certificate. With a `name`, it must be for that, and TLS is mutual."""

    def __init__(self, folder: Path, name: str | None = None) -> None:
        """Raises `SetupError` if the folder is not usable."""
        self.folder = folder
        self._name = name
        self._complaint = ""
        self._warn_at = datetime.max.replace(tzinfo=UTC)
        self._bundle = self._checked(self._read())

    def current(self) -> Bundle:
        """What the folder holds or, while that is broken or half written, the last good one."""
        try:
            if (bundle := self._read()) != self._bundle:
                self._bundle = self._checked(bundle)
                log.info("using the new certificate in %s", self.folder)
        except SetupError as error:
            if str(error) != self._complaint:
                self._complaint = str(error)
                log.error("keeping the last good certificate: %s", error)
        if (now := datetime.now(UTC)) > self._warn_at:
            self._warn_at = now + timedelta(days=1)
            log.warning("the certificate in %s is near or past its end. Renew it", self.folder)
        return self._bundle

    def for_server(self) -> grpc.ServerCredentials:
        """For one server, since it remembers what that server was last given."""
        given = self._bundle

        def configuration() -> grpc.ServerCertificateConfiguration:
            pair = (given.key, given.chain)
            return grpc.ssl_server_certificate_configuration([pair], given.authorities)

        def if_changed() -> grpc.ServerCertificateConfiguration | None:
            nonlocal given
            if (bundle := self.current()) is given:
                return None
            given = bundle
            return configuration()

        return grpc.dynamic_ssl_server_credentials(
            configuration(),
            if_changed,  # type: ignore[arg-type]
            require_client_authentication=self._name is not None,
        )

    def for_channel(self) -> grpc.ChannelCredentials:
        bundle = self.current()
        return grpc.ssl_channel_credentials(bundle.authorities, bundle.key, bundle.chain)

    def _read(self) -> Bundle:
        try:
            return Bundle(
                (self.folder / CHAIN_FILE).read_bytes(),
                (self.folder / KEY_FILE).read_bytes(),
                (self.folder / CA_FILE).read_bytes() if self._name else None,
            )
        except OSError as error:
            raise SetupError(
                f"{error.filename} cannot be read: {error.strerror}. "
                "`skillway keys` makes certificates."
            ) from None

    def _checked(self, bundle: Bundle) -> Bundle:
        """gRPC would take any of these faults, and then fail each handshake without saying why."""
        from cryptography import x509  # Without TLS, a process has no use for it.
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        file = self.folder / CHAIN_FILE
        try:
            certificate = x509.load_pem_x509_certificates(bundle.chain)[0]
            file = self.folder / KEY_FILE
            key = load_pem_private_key(bundle.key, password=None)
            file = self.folder / CA_FILE
            if bundle.authorities is not None:
                x509.load_pem_x509_certificates(bundle.authorities)
        except (ValueError, TypeError):
            kind = "private key with no password" if file.name == KEY_FILE else "certificate"
            raise SetupError(f"{file} is not a {kind}, in PEM form.") from None
        file = self.folder / CHAIN_FILE
        if key.public_key() != certificate.public_key():
            raise SetupError(f"{file} is not the certificate of the {KEY_FILE} beside it.")
        if (expiry := certificate.not_valid_after_utc) < datetime.now(UTC):
            raise SetupError(f"{file} expired on {expiry:%Y-%m-%d}. Renew it.")
        names = [
            name
            for each in certificate.extensions
            if isinstance(each.value, x509.SubjectAlternativeName)
            for name in each.value.get_values_for_type(x509.DNSName)
        ]
        if self._name and self._name not in names:
            raise SetupError(f"{file} must have the DNS name {self._name}. It has {names}.")
        self._warn_at = expiry - (expiry - certificate.not_valid_before_utc) / 10
        return bundle


def trusting(file: Path | None) -> grpc.ChannelCredentials:
    """For a client with no certificate. It trusts a file's authorities, or the public ones."""
    if file is None:
        return grpc.ssl_channel_credentials()
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(file)
        return grpc.ssl_channel_credentials(file.read_bytes())
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise SetupError(f"The CA file {file} is wrong: {cause}.") from None


def handshake_failure(error: grpc.RpcError) -> str | None:
    """gRPC's own words, if it was TLS that kept a call from connecting."""
    details = error.details() or ""
    if error.code() is grpc.StatusCode.UNAVAILABLE and "handshake" in details.lower():
        return details.rpartition("last error: ")[2]
    return None
