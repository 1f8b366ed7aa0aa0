"""Runs the benchmarks, and exits with 1 if a target is missed."""

import argparse
import shutil
import sys

import uvloop

from benchmarks import (
    baseline,
    doors,
    footprint,
    rollout_cost,
    security_cost,
    services,
    simulation,
    speed,
)
from benchmarks.report import print_markdown
from skillway import testing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", choices=["speed", "doors", "rollout", "security", "footprint", "judge"]
    )
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=1)
    args = parser.parse_args()
    rows = []
    if args.only in (None, "speed", "doors") and not shutil.which("h2load"):
        sys.exit("h2load is missing. Install nghttp2-client (Debian) or nghttp2 (Homebrew).")
    if args.only in (None, "speed"):
        with (
            testing.mesh(services.__file__, log_level="warning") as mesh,
            baseline.running() as peer,
        ):
            rows += uvloop.run(speed.measure(mesh.address, peer.envoy, args.rounds, args.seconds))
    if args.only in (None, "doors"):
        rows += doors.measure(args.rounds, args.seconds)
    if args.only in (None, "rollout"):
        rows += rollout_cost.measure(2 * args.rounds, args.seconds)
    if args.only in (None, "security"):
        rows += security_cost.measure(2 * args.rounds, args.seconds)
    if args.only in (None, "footprint"):
        rows += footprint.measure()
    if rows:
        print_markdown(rows)
    judge_is_sound = simulation.report() if args.only in (None, "judge") else True
    sys.exit(0 if judge_is_sound and all(row.met for row in rows) else 1)


if __name__ == "__main__":
    main()
