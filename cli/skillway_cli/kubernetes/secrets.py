"""The Secrets of a first install, in the shape that cert-manager's have."""

import base64
from collections.abc import Iterable

from skillway.wire import tls
from skillway_cli.keys.vault import Vault
from skillway_cli.kubernetes import names, workloads
from skillway_cli.kubernetes.documents import Manifest
from skillway_router.access.keys import KeyFolder


def render_secrets(vault: Vault, namespace: str) -> list[Manifest]:
    def secret(name: str, kind: str, folder: str, files: Iterable[str]) -> Manifest:
        data = {file: base64.b64encode(vault.read(f"{folder}/{file}")).decode() for file in files}
        return workloads.manifest(
            "v1", "Secret", name, workloads.component("keys"), type=kind, data=data
        )

    manifests = [workloads.namespace_of(namespace)]
    for role, name in (("front", None), ("router", tls.ROUTER_NAME), ("service", tls.SERVICE_NAME)):
        tls.Certificates(vault.folder / role, name)  # Better refused here than by a running pod.
        files = (tls.CHAIN_FILE, tls.KEY_FILE, tls.CA_FILE)
        manifests.append(secret(names.tls_secret(role), "kubernetes.io/tls", role, files))
    KeyFolder(vault.folder / "public", lambda: None)
    public = sorted(file.name for file in vault.folder.glob("public/*.pem"))
    manifests.append(secret(names.TOKEN_KEYS_SECRET, "Opaque", "public", public))
    return [workloads.within(namespace, each) for each in manifests]
