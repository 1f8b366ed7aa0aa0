"""What the console's tests share. Importing it skips them if Playwright is missing."""

import pytest

playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
FLAGS = ["--no-proxy-server", "--disable-gpu"]  # An emulated GPU is slower than none.
expect = playwright.expect
expect.set_options(timeout=20_000)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)
