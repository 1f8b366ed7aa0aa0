"""The applications under `examples`, run as their READMEs say."""

import contextlib
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
MODEL_URL = "SKILLWAY_SERVICES__MODEL__SETTINGS__BASE_URL"
ALLOW_LOOPBACK = {"SKILLWAY_SERVICES__WEB_FETCH__SETTINGS__ALLOW": "127.0.0.1"}


def copy(name, folder):
    leavings = shutil.ignore_patterns(".skillway", "report.pptx")
    shutil.copytree(EXAMPLES / name, folder, ignore=leavings, dirs_exist_ok=True)


def start(stage, name, model_url, **env):
    copy(name, stage.folder)
    return stage.dev(env={MODEL_URL: model_url, **env})


@contextlib.contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.socket.getsockname()[1]}"
        finally:
            server.shutdown()


def site(folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    return serving(ThreadingHTTPServer(("127.0.0.1", 0), handler))
