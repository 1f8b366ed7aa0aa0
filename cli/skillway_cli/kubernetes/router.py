"""The manifests that every mesh has: its namespace, its routers and its network policies."""

from collections.abc import Iterator
from importlib import metadata
from typing import Any

from skillway_cli.kubernetes import names, workloads
from skillway_cli.kubernetes.documents import Manifest
from skillway_cli.kubernetes.workloads import (
    GRPC_PORT,
    HTTP_PORT,
    MOUNTS,
    Pods,
    component,
    manifest,
    secret_variable,
    secret_volume,
)
from skillway_router.config.layers import Loaded
from skillway_router.config.live import FIXED_AT_START
from skillway_router.config.model import Config
from skillway_router.discovery.labels import PORT_NAME

_DATA = "/var/lib/skillway/data"
_MOST_ROUTERS = 10
ENVIRONMENT = {
    "SKILLWAY_DATA": _DATA,
    "SKILLWAY_DISCOVERY__KUBERNETES": "true",
    "SKILLWAY_AUTH__KEYS": f"{MOUNTS}/token-keys",
    "SKILLWAY_TLS__FRONT": f"{MOUNTS}/front",
    "SKILLWAY_TLS__ROUTER": f"{MOUNTS}/router",
}
_FOR_ONE_MACHINE = ("host", "port", "http_port", "health_port", "data", "store", "tls")
_LABELS = component("router")
_RBAC = "rbac.authorization.k8s.io"


def own_image(config: Config) -> str:
    return config.kubernetes.router.image or f"skillway:{metadata.version('skillway')}"


def router_manifests(loaded: Loaded) -> Iterator[Manifest]:
    cluster = loaded.config.kubernetes
    yield workloads.namespace_of(cluster.namespace)
    yield from _permissions()
    pods = _pods(loaded)
    yield from pods.manifests()
    yield pods.service()
    if cluster.store == "sqlite":
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        yield manifest("v1", "PersistentVolumeClaim", names.ROUTER, _LABELS, spec=claim)
    yield _ingress(names.ROUTER, "router", {"ports": [{"port": GRPC_PORT}, {"port": HTTP_PORT}]})
    from_router = {
        "from": [{"podSelector": {"matchLabels": _LABELS}}],
        "ports": [{"port": GRPC_PORT}],
    }
    yield _ingress("skillway-services", "service", from_router)


def _pods(loaded: Loaded) -> Pods:
    config, choices = loaded.config, loaded.config.kubernetes.router
    alone, settings = config.kubernetes.store == "sqlite", _settings(loaded)
    store = [] if alone else [secret_variable("SKILLWAY_STORE", names.STORE_SECRET, "url")]
    hooks = {hook.url_env for hook in config.webhooks if hook.url_env}
    tokens = {each.token_env for each in config.mcp_servers.values() if each.token_env}
    most = 1 if alone else choices.max_replicas or _MOST_ROUTERS
    return Pods(
        name=names.ROUTER,
        labels=_LABELS,
        image=own_image(config),
        arguments=["router"],
        config=settings,
        read_at_start=[*map(settings.get, FIXED_AT_START), config.limits.max_payload],
        variables=ENVIRONMENT,
        secret_variables=[*store, *map(secret_variable, sorted(hooks | tokens))],
        volumes={
            f"{MOUNTS}/token-keys": secret_volume(names.TOKEN_KEYS_SECRET),
            f"{MOUNTS}/front": secret_volume(names.tls_secret("front")),
            f"{MOUNTS}/router": secret_volume(names.tls_secret("router")),
            _DATA: {"persistentVolumeClaim": {"claimName": names.ROUTER}}
            if alone
            else {"emptyDir": {}},
        },
        requests={"cpu": "250m", "memory": "256Mi"},
        limits={"cpu": "2", "memory": "2Gi"},
        replicas=1 if alone else choices.replicas,
        choices=choices.model_copy(update={"max_replicas": most}),
        # Until every caller has reconnected by itself, since stopping gRPC can cancel calls.
        linger=0 if alone else workloads.WITHDRAWAL_SECONDS + config.rebalance_interval,
        drain_timeout=config.drain_timeout,
        ports={PORT_NAME: GRPC_PORT, "https": HTTP_PORT},
        service_account=names.ROUTER,
        one_at_a_time=alone,
    )


def _settings(loaded: Loaded) -> dict[str, Any]:
    """What the project says of the router, less what `ENVIRONMENT` says instead."""
    left_out = (*_FOR_ONE_MACHINE, "services", "agents", "kubernetes")
    settings = {key: value for key, value in loaded.given.items() if key not in left_out}
    for section, unwanted in (("auth", "keys"), ("discovery", "kubernetes")):
        given = settings.get(section) or {}
        settings[section] = {key: value for key, value in given.items() if key != unwanted}
    return {key: value for key, value in settings.items() if value}


def _permissions() -> Iterator[Manifest]:
    name = names.ROUTER
    rule = {
        "apiGroups": ["discovery.k8s.io"],
        "resources": ["endpointslices"],
        "verbs": ["list", "watch"],
    }
    yield manifest("v1", "ServiceAccount", name, _LABELS)
    yield manifest(f"{_RBAC}/v1", "Role", name, _LABELS, rules=[rule])
    yield manifest(
        f"{_RBAC}/v1",
        "RoleBinding",
        name,
        _LABELS,
        roleRef={"apiGroup": _RBAC, "kind": "Role", "name": name},
        subjects=[{"kind": "ServiceAccount", "name": name}],
    )


def _ingress(name: str, kind: str, rule: Manifest) -> Manifest:
    spec = {
        "podSelector": {"matchLabels": component(kind)},
        "policyTypes": ["Ingress"],
        "ingress": [rule],
    }
    return manifest("networking.k8s.io/v1", "NetworkPolicy", name, component(kind), spec=spec)
