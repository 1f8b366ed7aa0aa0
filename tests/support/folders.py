"""Skills' folders for tests, and a command that misbehaves on request."""

import json
import sys

import psutil

# Isolated and without `site`, so that it starts quickly.
COMMAND = f"command: {json.dumps([sys.executable, '-I', '-S', 'tool.py'])}\n"

# It starts a child that ignores SIGTERM, says who they both are, and never answers.
# It waits for its input, which comes only once the service's reaper has been told of it.
HANGS = {
    "skill.yaml": "name: hangs\ncommand: sh hang.sh\n",
    "hang.sh": "trap '' TERM\nread input\nsleep 100 &\necho $$ $! > draft\nmv draft pids\nwait\n",
}


def write_folder(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def pids_in(folder):
    file = folder / "pids"
    return [int(pid) for pid in file.read_text().split()] if file.exists() else []


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
