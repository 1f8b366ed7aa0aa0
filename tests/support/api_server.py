"""A real Kubernetes API server and etcd on loopback, with no nodes and no controllers."""

import contextlib
import shutil
import subprocess

import pytest

from skillway.processes import Nursery
from support.keys import Keys
from support.kubectl import Kubectl
from support.slices import kubeconfig
from support.stage import eventually, free_port


class ApiServer:
    def __init__(self, folder, nursery):
        self._folder, self._nursery, self._port = folder, nursery, free_port()
        self._keys = Keys(folder / "keys")
        (folder / "users.csv").write_text("admin-token,admin,1,system:masters\n")
        self._etcd, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        etcd = ["etcd", "--data-dir", folder / "etcd", "--listen-peer-urls", peers]
        self._spawn(
            *etcd, "--listen-client-urls", self._etcd, "--advertise-client-urls", self._etcd
        )
        config = self.kubeconfig("admin-token")
        self.kubectl = Kubectl("--kubeconfig", config, "--cache-dir", str(folder / "cache"))
        self.start()

    def kubeconfig(self, token):
        cluster = {
            "server": f"https://127.0.0.1:{self._port}",
            "certificate-authority": str(self._keys.ca),
        }
        return kubeconfig(self._folder / f"kubeconfig{len(token)}", cluster, {"token": token})

    def start(self):
        flags = {
            "etcd-servers": self._etcd,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": self._port,
            "authorization-mode": "RBAC",
            "token-auth-file": "users.csv",
            "tls-cert-file": "keys/front/tls.crt",
            "tls-private-key-file": "keys/front/tls.key",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": next(self._folder.glob("keys/public/*")),
            "service-account-signing-key-file": "keys/signing.key",
            "service-cluster-ip-range": "10.96.0.0/16",
        }
        self._server = self._spawn("kube-apiserver", *(f"--{k}={v}" for k, v in flags.items()))
        eventually(self._is_ready, 90)

    def stop(self):
        self._nursery.kill(self._server)

    def _is_ready(self):
        assert self._server.poll() is None, (self._folder / "kube-apiserver.log").read_text()[
            -2000:
        ]
        return self.kubectl.attempt("get", "--raw", "/readyz").returncode == 0

    def _spawn(self, *command):
        with (self._folder / f"{command[0]}.log").open("ab") as log:
            return self._nursery.spawn(
                command, cwd=self._folder, stdout=log, stderr=subprocess.STDOUT
            )


@contextlib.contextmanager
def running(folder):
    if missing := [
        each for each in ("kube-apiserver", "etcd", "kubectl") if not shutil.which(each)
    ]:
        pytest.skip(f"{', '.join(missing)} is not installed")
    with Nursery() as nursery:
        yield ApiServer(folder, nursery)
