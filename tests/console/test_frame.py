"""What holds for every view: tokens, polling, outages and narrow windows."""

import shutil

from support.browser import FLAGS, button, expect
from support.keys import Keys

COUNT_REQUESTS = """
    const realFetch = fetch;
    window.requests = 0;
    window.fetch = (...args) => (window.requests++, realFetch(...args));
"""


def test_nothing_is_shown_without_a_token_and_no_more_than_its_scopes_allow(stage, page):
    def sign_in(token):
        page.get_by_label("Token").fill(token)
        with page.expect_event("load"):
            page.keyboard.press("Enter")

    keys = Keys(stage.folder / "keys")
    stage.start(auth=keys.config["auth"])
    page.goto(f"http://{stage.router.http_address}/#/rollouts")
    expect(page.get_by_role("heading")).to_have_text("This mesh needs a token")

    sign_in("forged")
    expect(page.locator("main").get_by_role("alert")).to_contain_text("UNAUTHENTICATED")

    sign_in(keys.token("call:*"))
    expect(page.locator("main").get_by_role("alert")).to_contain_text("'runs:read' or 'admin'")

    button(page, "Sign out").click()
    sign_in(keys.token("runs:read"))
    expect(page.locator("main")).to_contain_text("There has been no rollout")
    assert page.evaluate("[localStorage.length, document.cookie]") == [0, ""]


def test_an_outage_is_announced_until_the_router_is_back(stage, page):
    stage.start()
    page.clock.install()
    page.goto(f"http://{stage.router.http_address}")
    expect(page.locator("main")).to_contain_text("No service is running")
    expect(page.locator("header")).to_contain_text("Figures from the router on")

    page.context.set_offline(True)
    page.clock.run_for(3000)
    expect(page.locator(".banner")).to_contain_text("The router does not answer")

    page.context.set_offline(False)
    page.clock.run_for(3000)
    expect(page.locator(".banner")).to_have_count(0)


def test_it_polls_once_a_second_at_most_and_never_while_hidden(page, visit):
    def requests_in(seconds):
        page.evaluate("requests = 0")
        for _ in range(seconds):
            page.clock.run_for(1000)
        return page.evaluate("requests")

    page.add_init_script(COUNT_REQUESTS)
    page.clock.install(time=0)
    visit("services/quote")
    expect(page.get_by_text("Try a call")).to_be_visible()
    page.clock.pause_at(3600)

    assert 0 < requests_in(20) <= 20

    page.evaluate("Object.defineProperty(document, 'hidden', { value: true })")
    assert requests_in(20) == 0


def test_no_view_is_wider_than_a_phone(mesh, page, visit):
    run = mesh.client.invoke("weekly_report").run_id
    page.set_viewport_size({"width": 360, "height": 700})

    for path, title in {
        "mesh": "Mesh",
        "services/model": "model",
        "runs": "Runs",
        f"runs/{run}": "Run of weekly_report",
        "chat/clerk": "Chat with clerk",
    }.items():
        visit(path)
        expect(page.locator("h1")).to_have_text(title)
        expect(page.locator(".card").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_the_manifest_is_one_that_chromium_can_install(browser, mesh, tmp_path):
    # A private window installs nothing, so this takes a profile.
    options = {"executable_path": shutil.which("chromium"), "args": FLAGS}
    with browser.browser_type.launch_persistent_context(tmp_path, **options) as context:
        page = context.new_page()
        page.goto(f"http://{mesh.router.http_address}")

        verdict = context.new_cdp_session(page).send("Page.getInstallabilityErrors")

    assert verdict == {"installabilityErrors": []}
