"""A mesh of fifty services, and a real Chromium to look at it with."""

import contextlib
import json
import shutil
import sys

import pytest

from support.provider import Provider, Say, call
from support.stage import SKILLWAY, SUPPORT, Process, Stage, eventually

AGENTS = """
agents:
  clerk: {version: 1.0.0, model: model, system_prompt: You price orders., uses: [quote]}
"""


def script(body):
    """Uses its tool if it has one, and then says how many times the user has spoken."""
    roles = [message["role"] for message in body["messages"]]
    if body.get("tools") and roles[-1] == "user":
        return Say(calls=[call("quote", item="tea")])
    return f"That was question {roles.count('user')}."


def start_mesh(stage, provider):
    command = [sys.executable, SUPPORT / "crowd.py", json.dumps(provider.settings())]
    Process(stage, lambda _: command)
    eventually((stage.folder / "crowd.json").exists)
    addresses = json.loads((stage.folder / "crowd.json").read_text())
    routes = {
        "model": {"prices": {"input": 100, "output": 400}},
        "kb_search": {"fallback": "web_search"},
    }
    # With no breaker to rest it, the judge decides within a few calls.
    routes["pricing"] = {
        "breaker": {"failures": 1000},
        "rollout": {"steps": [25], "warm_up_calls": 0},
    }
    discovery = {"addresses": addresses, "health_interval": "1m", "health_timeout": "1m"}
    stage.client = stage.start(discovery=discovery, routes=routes)
    serve = ["serve", stage.write("clerk.yaml", AGENTS), "--router", stage.router.address]
    Process(stage, lambda _: [*SKILLWAY, *serve])
    eventually(lambda: stage.router.versions("clerk") and not stage.router.listing().unused)


@pytest.fixture(scope="session")
def provider():
    with Provider(script) as provider:
        yield provider


@pytest.fixture(scope="session")
def mesh(browser, provider, tmp_path_factory):
    with contextlib.closing(Stage(tmp_path_factory.mktemp("mesh"))) as stage:
        start_mesh(stage, provider)
        yield stage


@pytest.fixture(scope="session")
def browser(provider):
    """The provider comes first, since it cannot start beside Playwright's event loop."""
    from support.browser import FLAGS, playwright  # Here, since it may skip.

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def page(browser):
    """It fails its test if a script throws, opens a dialog or breaks the security policy."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.expose_function("report", lambda violation: faults.append(violation))
        page.add_init_script(
            "addEventListener('securitypolicyviolation', (it) => report(it.violatedDirective))"
        )
        yield page
    assert not faults


@pytest.fixture
def visit(page, mesh):
    return lambda path="": page.goto(f"http://{mesh.router.http_address}/#/{path}")
