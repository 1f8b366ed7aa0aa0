"""Ends the process groups that it is told of, once whoever told it is gone.

It runs as a script, and reads `+GROUP` and `-GROUP` lines until its input closes, which the kernel
does even when the writer is killed.
"""

import os
import signal
import sys
import time

GRACE = 2.0


def _signal_all(groups: set[int], number: int) -> set[int]:
    reached = set()
    for group in groups:
        try:
            os.killpg(group, number)
        except OSError:
            continue
        reached.add(group)
    return reached


def main() -> None:
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
    groups = _signal_all(groups, signal.SIGTERM)
    deadline = time.monotonic() + GRACE
    while groups and time.monotonic() < deadline:
        time.sleep(0.05)
        groups = _signal_all(groups, 0)
    _signal_all(groups, signal.SIGKILL)


if __name__ == "__main__":
    main()
