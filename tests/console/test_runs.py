"""Finding a run, and what made it wrong or slow."""

import json

from support.browser import button, expect
from support.stage import failure


def selected(page):
    return page.get_by_label("Selected call")


def test_a_failed_run_is_found_and_opens_on_its_cause(mesh, page, visit):
    mesh.client.call("support_desk", {"question": "refund"})
    failure(mesh.client.call, "support_desk", {"question": "refund", "faults": {"rerank": "fails"}})
    visit("runs")

    page.get_by_label("Words or id").fill("refund")
    page.get_by_label("Status").select_option("failed")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.locator("tbody a").click()

    expect(page.locator("main > .note")).to_contain_text("It failed in rerank 1.0.0")
    expect(page.locator(".span.fault")).to_contain_text("rerank")
    expect(selected(page)).to_contain_text("The index is being rebuilt.")
    expect(selected(page).get_by_label("Input")).to_contain_text('"question": "refund"')


def test_a_run_that_timed_out_opens_on_the_call_that_it_was_waiting_for(mesh, page, visit):
    error = failure(
        mesh.client.call, "account_review", {"faults": {"crm_lookup": "hangs"}}, timeout=1
    )

    visit("runs?service=account_review&words=hangs")
    page.locator("tbody a").click()

    assert error.reason == "DEADLINE_EXCEEDED"
    expect(page.locator(".span.fault")).to_contain_text("crm_lookup")


def test_a_call_that_a_fallback_answered_shows_its_failed_attempt(mesh, page, visit):
    visit(f"runs/{mesh.client.invoke('research', {'faults': {'kb_search': 'fails'}}).run_id}")

    page.locator(".span", has_text="↻").click()

    expect(selected(page).locator("h2")).to_contain_text("web_search")
    expect(selected(page).locator("tbody tr").first).to_contain_text("kb_search 1.0.0")


def test_the_critical_path_leaves_out_what_ran_alongside(page, visit):
    def record(key, parent, start, elapsed):
        times = {"started_at": start, "elapsed_seconds": elapsed}
        return {"key": key, "parent_key": parent, "target": key, **times}

    calls = [
        record("root", "", 0, 10),
        record("first", "root", 0, 2),
        record("quick", "root", 2, 1),
        record("slow", "root", 2, 7),
        record("inner", "slow", 3, 5),
    ]
    visit()

    spans = page.evaluate(
        """async (calls) => (await import("./console/lib/trace.js"))
            .trace({ summary: { ended_at: 10 }, calls })
            .spans.map(({ name, critical, own, row }) => [name, critical, own, row])""",
        calls,
    )

    assert spans == [
        ["root", True, 1, 0],
        ["first", True, 2, 1],
        ["quick", False, 0, 3],
        ["slow", True, 2, 1],
        ["inner", True, 5, 2],
    ]


def test_a_slow_run_names_its_service_and_can_be_replayed_and_compared(mesh, page, visit):
    usual = mesh.client.invoke("indexer").run_id
    slow = mesh.client.invoke("indexer", {"faults": {"dedupe": "stalls"}}).run_id
    visit(f"runs/{slow}")
    expect(page.locator("main > .note")).to_contain_text("It waited longest for dedupe")

    button(page, "Replay").click()
    expect(page.get_by_role("status")).to_contain_text("4 calls answered from the record")

    page.get_by_role("link", name="Compare…").click()
    page.get_by_label(f"Compare {usual[:8]}").check()
    page.get_by_role("link", name="Compare", exact=True).click()
    expect(page.locator("tbody tr").first).to_contain_text("dedupe")
    expect(page.locator("ins").first).to_contain_text("stalls")


def test_a_running_run_is_cancelled_once_that_is_confirmed(mesh, page, visit):
    with mesh.client.stream("patient") as events:
        next(iter(events))
        visit("runs?service=patient&status=running")
        page.locator("tbody a").click()

        button(page, "Cancel").click()
        button(page, "Cancel the run").click()

        expect(page.locator(".heading .badge")).to_have_text("cancelled")
        assert failure(list, events).reason == "CANCELLED"


def test_a_run_is_reached_and_walked_by_keyboard(mesh, page, visit):
    run = mesh.client.invoke("analyst", {"faults": {"forecast": "stalls"}}).run_id
    visit()
    expect(page.locator(".node").first).to_be_visible()

    page.keyboard.press("2")
    expect(page.locator("main")).to_be_focused()
    page.keyboard.press("/")
    page.keyboard.type(f"{run[:8]}\n")
    expect(page.locator("tbody tr")).to_have_count(1)
    tab_to(page, page.locator("tbody a"))
    page.keyboard.press("Enter")
    expect(selected(page).locator("h2")).to_contain_text("forecast")
    tab_to(page, page.get_by_role("listbox"))

    for key, name in [("Right", "outliers"), ("Up", "analyst"), ("Down", "read_table")]:
        page.keyboard.press(f"Arrow{key}")
        expect(selected(page).locator("h2")).to_contain_text(name)


def tab_to(page, target):
    for _ in range(12):
        page.keyboard.press("Tab")
        if target.evaluate("(it) => it === document.activeElement"):
            return
    raise AssertionError("Tab does not reach it")


def test_each_of_a_thousand_calls_can_be_picked(mesh, page, visit):
    visit(f"runs/{mesh.client.invoke('swarm', {'calls': 999}).run_id}")
    spans = page.locator(".span")
    expect(spans).to_have_count(1000)

    spans.last.click()

    expect(spans.last).to_have_attribute("aria-selected", "true")
    expect(selected(page).get_by_label("Output")).to_contain_text('"result": "x"')


def test_ten_megabytes_are_shown_cut_and_can_be_downloaded(mesh, page, visit):
    size = 10_000_000
    visit(f"runs/{mesh.client.invoke('swarm', {'calls': 1, 'chars': size}).run_id}")
    button(page, "inflate").click()
    expect(selected(page)).to_contain_text("600 of 10,000,013 characters")

    button(page, "Show more").click()
    expect(selected(page)).to_contain_text("50,000 of 10,000,013 characters")
    with page.expect_download() as download:
        button(page, "Download").click()
    assert len(json.loads(download.value.path().read_text())["result"]) == size

    visit("services/inflate")
    page.get_by_label("chars").fill(str(size))
    button(page, "Call").click()
    expect(page.locator(".turn")).to_contain_text("2,000 of 10,000,013 characters")
