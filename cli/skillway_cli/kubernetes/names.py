"""What things are called in a cluster, and the names that Kubernetes would refuse."""

import re

from skillway.contract import Contract
from skillway.hints import quoted

ROUTER = "skillway-router"
TOKEN_KEYS_SECRET = "skillway-token-keys"
STORE_SECRET = "skillway-store"
ENV_SECRET = "skillway-env"
TRACING_SECRET = "skillway-otel"
MAX_NAME_LENGTH = 63
_OWN_VARIABLES = ("SKILLWAY_HOST", "SKILLWAY_HEALTH_PORT", "SKILLWAY_TLS__")


def tls_secret(role: str) -> str:
    return f"skillway-{role}-tls"


def router_hosts(namespace: str) -> list[str]:
    return [ROUTER, *(f"{ROUTER}.{namespace}{end}" for end in ("", ".svc", ".svc.cluster.local"))]


def workload_name(contract: Contract) -> str:
    """Such as `word-count-1-0-0`. Raises `ValueError` if it, or a label, would be refused."""
    for label in (contract.name, contract.version):
        if not re.fullmatch(r"[\w.-]*[A-Za-z0-9]", label, re.ASCII):
            raise ValueError(
                f"{quoted(label)} cannot be a Kubernetes label, which has no '+' and ends with a "
                "letter or a digit. Change it"
            )
    name = re.sub(r"[_.]", "-", f"{contract.name}-{contract.version}").lower()
    if len(name) > MAX_NAME_LENGTH:
        raise ValueError(
            f"its Kubernetes name, {name}, is past {MAX_NAME_LENGTH} characters. Shorten it"
        )
    return name


def check_variable(name: str) -> str:
    if not re.fullmatch(r"\w{1,253}", name, re.ASCII):
        raise ValueError(f"{quoted(name)} cannot be a Secret's key. Use letters, digits and '_'")
    if name.startswith(_OWN_VARIABLES):
        raise ValueError(f"{name} is for the manifests to set. Do not list it")
    return name
