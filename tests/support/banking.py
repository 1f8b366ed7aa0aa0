"""Runs the bank's services as processes that routers find at fixed addresses."""

import json

from skillway.runs import status_name
from support.stage import SKILLWAY, SUPPORT, Process, Router, eventually, free_port


class Bank:
    def __init__(self, stage, *, routers=1, **config):
        self.stage, self.home = stage, stage.new_folder()
        self.ports = {name: free_port() for name in ("quote", "pay", "settle")}
        self.services = {name: self._serve(name, port) for name, port in self.ports.items()}
        config = {
            "discovery": {"addresses": [f"127.0.0.1:{port}" for port in self.ports.values()]},
            "routes": {"settle": {"durable": True}},
            "journal": {"lease": "600ms"},
            **config,
        }
        stage.write("router.yaml", json.dumps(config))
        self.routers = [Router(stage, "router", "--config", "router.yaml") for _ in range(routers)]
        stage.router = self.router = self.routers[0]
        self.client = stage.connect(self.router)
        self.wait_until_up()

    def _serve(self, name, port):
        command = [*SKILLWAY, "serve", f"{SUPPORT / 'bank.py'}:{name}", "--port", str(port)]
        return Process(self.stage, lambda _: command, {"BANK": str(self.home)})

    def wait_until_up(self):
        for router in self.routers:
            for port in self.ports.values():
                eventually(lambda r=router, p=port: r.state_of(f"127.0.0.1:{p}") == "READY")

    def lines(self, name, tag=""):
        file = self.home / name
        return [
            it for it in (file.read_text().split() if file.exists() else []) if it.startswith(tag)
        ]

    def start_held(self, tag, service, step, **options):
        """Start a run, and return its id once it waits in a step of `quote` or `pay`."""
        (self.home / f"hold-{service}-{tag}-{step}").touch()
        run_id = self.client.start("settle", {"tag": tag}, **options)
        eventually(
            lambda: f"{tag}/{step}" in self.lines({"quote": "quoted", "pay": "paid"}[service])
        )
        return run_id

    def release(self):
        for gate in self.home.glob("hold-*"):
            gate.unlink()

    def status(self, run_id, router=None):
        return status_name((router or self.router).runs.show(run_id).summary.status)


def restart(process):
    process.kill()
    process.start()
