"""Runs `existing.py`, and makes stubs for it."""

import json
import sys

from support.protos import Stub, compile_protos
from support.stage import SUPPORT, Process, Puppet, free_port

METHODS = """{
  rpc Look(Note) returns (Note) { option idempotency_level = NO_SIDE_EFFECTS; }
  rpc Buy(Note) returns (Note);
  rpc Download(Note) returns (stream Note) { option idempotency_level = NO_SIDE_EFFECTS; }
  rpc Upload(stream Note) returns (Note) { option idempotency_level = IDEMPOTENT; }
  rpc Chat(stream Note) returns (stream Note);
}"""
PROTO = f"""
syntax = "proto3";
package shop;
import "google/protobuf/duration.proto";
message Note {{
  string do = 1; string tag = 2; string text = 3; bytes data = 4; int32 count = 5;
  bytes details = 6; google.protobuf.Duration imported = 7;
}}
service Shop {METHODS}
service Stall {METHODS}
service Kiosk {METHODS}
"""


class Shop(Puppet):
    """`bare` leaves out reflection and health."""

    def __init__(self, stage, label="", *, name="shop.Shop", bare=False, proto=PROTO, tls=""):
        self.address = f"127.0.0.1:{free_port()}"

        def command(home):
            (home / "conduct").touch()
            (home / "journal").touch()
            (home / "shop.proto").write_text(proto)
            self.service = compile_protos(home, "shop.proto").FindServiceByName(name)
            options = {"home": home, "address": self.address, "name": name, "label": label}
            options |= {"bare": bare, "tls": tls}
            return [sys.executable, SUPPORT / "existing.py", json.dumps(options, default=str)]

        Process.__init__(self, stage, command)

    def stub(self, channel):
        return Stub(channel, self.service)
