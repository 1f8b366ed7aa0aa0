"""EndpointSlices, and a stand-in API server for what a real one will not do on request."""

import contextlib
import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from skillway.wire import addresses

READY = {"ready": True, "serving": True, "terminating": False}
STARTING = {"ready": False, "serving": False, "terminating": False}
LEAVING = {"ready": False, "serving": True, "terminating": True}
GONE = {"ready": False, "serving": False, "terminating": True}


def endpoint_slice(name, hosts, *, service="leaf", version="1.0.0", port=7400):
    """`hosts` gives each one's conditions."""
    return {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {
            "name": name,
            "labels": {"skillway/service": service, "skillway/version": version},
        },
        "addressType": "IPv6" if any(":" in host for host in hosts) else "IPv4",
        "ports": [{"name": "metrics", "port": 9}, {"name": "grpc", "port": port}],
        "endpoints": [{"addresses": [host], "conditions": state} for host, state in hosts.items()],
    }


def kubeconfig(file, cluster, user, namespace="skillway"):
    context = {"cluster": "test", "user": "test", "namespace": namespace}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": context}],
        "current-context": "test",
    }
    file.write_text(json.dumps(config))
    return str(file)


class StandInApi:
    """Unlike a real one, it takes loopback addresses, and can expire or mute a watch."""

    def __init__(self):
        self.slices, self.lists, self.is_down, self.is_mute = {}, 0, False, False
        self._watches = []

    def set(self, address, state, **labels):
        """One slice for each pod, as each has a port of its own."""
        host, port = addresses.split(address)
        self.slices[address] = endpoint_slice(f"pod{port}", {host: state}, port=port, **labels)
        self._send("MODIFIED", self.slices[address])

    def delete(self, address):
        self._send("DELETED", self.slices.pop(address))

    def expire(self):
        status = {"kind": "Status", "status": "Failure", "code": 410, "message": "too old"}
        for watch in self._watches:
            watch.put({"type": "ERROR", "object": status})

    def _send(self, kind, item):
        for watch in [] if self.is_mute else self._watches:
            watch.put({"type": kind, "object": item})

    @contextlib.contextmanager
    def serving(self, folder):
        api = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                is_watch = "watch=true" in self.path
                api.lists += not is_watch
                self.send_response(503 if api.is_down else 200)
                self.end_headers()
                if is_watch:
                    events = iter(api._watches[-1].get, None)
                else:
                    api._watches.append(queue.Queue())  # From now, as by `resourceVersion`.
                    items = list(api.slices.values())
                    events = [{"metadata": {"resourceVersion": "1"}, "items": items}]
                with contextlib.suppress(ConnectionError):
                    for event in events:
                        self.wfile.write(json.dumps(event).encode() + b"\n")

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            cluster = {"server": f"http://127.0.0.1:{server.server_port}"}
            self.kubeconfig = kubeconfig(folder / "kubeconfig", cluster, {"token": "none"})
            try:
                yield self
            finally:
                server.shutdown()
                for watch in self._watches:
                    watch.put(None)
