"""Children that cannot outlive the router, and that it talks to on their standard input."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from skillway.processes import Nursery


class TalkingNursery(Nursery):
    def spawn(self, command: Sequence[str | Path], **options: Any) -> subprocess.Popen[bytes]:
        child = subprocess.Popen(command, start_new_session=True, **options)
        self._children.add(child)
        self._tell_reaper(f"+{child.pid}")
        return child
