"""What the router's pods and the services' have in common."""

import hashlib
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from skillway.errors import SetupError
from skillway.wire.addresses import DEFAULT_PORT
from skillway.wire.health import LIVENESS
from skillway_cli.kubernetes import documents, names
from skillway_cli.kubernetes.documents import Manifest
from skillway_router.config.kubernetes import Workload
from skillway_router.discovery.labels import PORT_NAME

GRPC_PORT, HTTP_PORT, HEALTH_PORT = DEFAULT_PORT, DEFAULT_PORT + 1, DEFAULT_PORT + 2
USER_ID = 10001  # As in the Dockerfile.
MOUNTS = "/etc/skillway"
# For an ending pod to leave the endpoints, and every proxy and router to hear of it.
WITHDRAWAL_SECONDS = 5
_CLEAN_UP_SECONDS = 10
_START_UP_SECONDS = 600
_LISTENING = {"SKILLWAY_HOST": "0.0.0.0", "SKILLWAY_HEALTH_PORT": str(HEALTH_PORT)}


def component(kind: str) -> dict[str, str]:
    return {"app.kubernetes.io/name": "skillway", "app.kubernetes.io/component": kind}


def manifest(api: str, kind: str, name: str, labels: dict[str, str], **body: Any) -> Manifest:
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, "labels": labels}, **body}


def namespace_of(name: str) -> Manifest:
    if name == "default" or name.startswith("kube-"):
        raise SetupError(
            f"The mesh holds its whole namespace to the restricted Pod Security level, so it "
            f"needs its own, and not '{name}'. Choose another."
        )
    levels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    return manifest("v1", "Namespace", name, levels)


def within(namespace: str, each: Manifest) -> Manifest:
    if each["kind"] == "Namespace":
        return each
    return each | {"metadata": each["metadata"] | {"namespace": namespace}}


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def secret_variable(name: str, secret: str = names.ENV_SECRET, key: str = "") -> Manifest:
    source = {"name": secret, "key": key or names.check_variable(name)}
    return {"name": name, "valueFrom": {"secretKeyRef": source}}


def secret_volume(secret: str) -> Manifest:
    return {"secret": {"secretName": secret, "defaultMode": 0o440}}


@dataclass
class Pods:
    """A Deployment, and what goes with it."""

    name: str
    labels: dict[str, str]
    image: str
    arguments: list[str]
    config: dict[str, Any]  # Its skillway.yaml.
    read_at_start: Any  # The pods are replaced when this changes.
    variables: dict[str, str]
    secret_variables: list[Manifest]
    volumes: dict[str, Manifest]  # By where they are mounted.
    requests: dict[str, str]
    limits: dict[str, str]
    replicas: int
    choices: Workload
    linger: float  # How long it goes on serving after it is told to end.
    drain_timeout: float
    ports: dict[str, int] = field(default_factory=lambda: {PORT_NAME: GRPC_PORT})
    pinned_labels: dict[str, str] = field(
        default_factory=dict
    )  # Only in the Deployment's selector.
    service_account: str | None = None
    one_at_a_time: bool = False

    def manifests(self) -> Iterator[Manifest]:
        config = {"skillway.yaml": documents.dump(self.config)}
        yield self._manifest("v1", "ConfigMap", data=config)
        yield self._deployment()
        if self._scales:
            yield self._autoscaler()
        if not self.one_at_a_time:
            budget = {"maxUnavailable": 1, "selector": {"matchLabels": self.labels}}
            yield self._manifest("policy/v1", "PodDisruptionBudget", spec=budget)

    def service(self, **spec: Any) -> Manifest:
        ports = [{"name": name, "port": port} for name, port in self.ports.items()]
        return self._manifest(
            "v1", "Service", spec={**spec, "selector": self.labels, "ports": ports}
        )

    @property
    def _scales(self) -> bool:
        return (self.choices.max_replicas or 0) > self.replicas

    def _manifest(self, api: str, kind: str, **body: Any) -> Manifest:
        return manifest(api, kind, self.name, self.labels, **body)

    def _deployment(self) -> Manifest:
        rolling = {
            "type": "RollingUpdate",
            "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "25%"},
        }
        annotations = {"skillway/config": fingerprint(self.read_at_start)}
        labels = self.labels | self.pinned_labels
        spec = {
            # With an autoscaler, a count here would undo its work at each `kubectl apply`.
            **({} if self._scales else {"replicas": self.replicas}),
            "minReadySeconds": 2,
            "strategy": {"type": "Recreate"} if self.one_at_a_time else rolling,
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels, "annotations": annotations},
                "spec": self._pod(),
            },
        }
        return self._manifest("apps/v1", "Deployment", spec=spec)

    def _pod(self) -> Manifest:
        volumes: dict[str, Manifest] = {
            f"{MOUNTS}/config": {"configMap": {"name": self.name}},
            "/tmp": {"emptyDir": {}},
            **self.volumes,
        }
        named = {path: path.rpartition("/")[2] for path in volumes}
        account = self.service_account
        spread = {
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": self.labels},
        }
        grace = math.ceil(self.linger) + math.ceil(self.drain_timeout) + _CLEAN_UP_SECONDS
        mounts = [{"name": name, "mountPath": path} for path, name in named.items()]
        return {
            **({"serviceAccountName": account} if account else {}),
            "automountServiceAccountToken": bool(account),
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": grace,
            "securityContext": {
                "runAsNonRoot": True,
                **dict.fromkeys(("runAsUser", "runAsGroup", "fsGroup"), USER_ID),
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "topologySpreadConstraints": [spread],
            "containers": [self._container() | {"volumeMounts": mounts}],
            "volumes": [{"name": named[path], **source} for path, source in volumes.items()],
        }

    def _container(self) -> Manifest:
        variables = _LISTENING | self.variables
        linger: Manifest = {"preStop": {"sleep": {"seconds": math.ceil(self.linger)}}}
        ports = self.ports | {"health": HEALTH_PORT}
        return {
            "name": "skillway",
            "image": self.image,
            "command": ["skillway"],
            "args": [*self.arguments, "--config", f"{MOUNTS}/config/skillway.yaml"],
            "env": [{"name": k, "value": v} for k, v in variables.items()] + self.secret_variables,
            "envFrom": [{"secretRef": {"name": names.TRACING_SECRET, "optional": True}}],
            "ports": [{"name": name, "containerPort": port} for name, port in ports.items()],
            "startupProbe": _probe(LIVENESS, period=1, failures=_START_UP_SECONDS),
            "readinessProbe": _probe("", period=2, failures=3),
            "livenessProbe": _probe(LIVENESS, period=10, failures=6),
            **({"lifecycle": linger} if self.linger else {}),
            "resources": self._resources(),
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            },
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }

    def _resources(self) -> Manifest:
        """A resource that was chosen loses both defaults, or its request could pass its limit."""
        chosen = self.choices.resources
        taken = {resource for amounts in chosen.values() for resource in amounts}
        return {
            kind: {k: v for k, v in defaults.items() if k not in taken} | chosen.get(kind, {})  # type: ignore[call-overload]
            for kind, defaults in (("requests", self.requests), ("limits", self.limits))
        }

    def _autoscaler(self) -> Manifest:
        # A process has one event loop, so it is full at one core, whatever it requested.
        target = {"type": "AverageValue", "averageValue": "600m"}
        spec = {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": self.name},
            "minReplicas": self.replicas,
            "maxReplicas": self.choices.max_replicas,
            "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
        }
        return self._manifest("autoscaling/v2", "HorizontalPodAutoscaler", spec=spec)


def _probe(service: str, *, period: int, failures: int) -> Manifest:
    return {
        "grpc": {"port": HEALTH_PORT, "service": service},
        "periodSeconds": period,
        "timeoutSeconds": 5,
        "failureThreshold": failures,
    }
