"""Watching and steering rollouts."""

from support.browser import button, expect
from support.rollouts import phase
from support.stage import eventually


def test_a_rollback_is_seen_as_it_happens(mesh, page, visit):
    def is_rolled_back():
        mesh.client.call("pricing")
        return phase(mesh.router.admin.status("pricing")) == "ROLLED_BACK"

    mesh.router.admin.start("pricing", "2.0.0")
    visit("events")
    expect(page.locator(".heading .badge")).to_have_text("live")
    visit("rollouts")
    page.get_by_role("link", name="pricing").click()
    expect(page.locator(".heading .badge")).to_have_text("running")

    eventually(is_rolled_back)

    expect(page.locator(".heading .badge")).to_have_text("rolled back")
    expect(page.get_by_role("status")).to_have_text(mesh.router.admin.status("pricing").verdict)
    expect(page.get_by_role("img", name="Progress to a rollback")).to_be_visible()
    expect(button(page, "Promote")).to_have_count(0)
    visit("events?filter=rolled back")
    expect(page.locator("tbody tr")).to_contain_text(["pricing 2.0.0 rolled back"])


def test_a_rollout_is_paused_and_aborted_but_not_past_a_change_that_was_not_seen(mesh, page, visit):
    admin, dialog = mesh.router.admin, page.get_by_role("dialog")
    admin.start("shipping", "2.0.0")
    visit("rollouts/shipping")
    button(page, "Pause").click()
    expect(page.locator(".heading .badge")).to_have_text("paused")

    button(page, "Promote").click()
    expect(button(dialog, "Leave it")).to_be_focused()
    admin.resume("shipping")
    button(dialog, "Promote").click()
    expect(page.locator("main").get_by_role("alert")).to_contain_text("CONFLICT")
    assert phase(admin.status("shipping")) == "RUNNING"

    button(page, "Abort").click()
    button(dialog, "Abort").click()
    expect(page.locator(".heading .badge")).to_have_text("rolled back")
    assert phase(admin.status("shipping")) == "ROLLED_BACK"


def test_a_shadow_shows_which_fields_differ(mesh, page, visit):
    mesh.router.admin.start("shipping", "2.0.0", shadow=True)
    mesh.client.call("shipping")

    visit("rollouts/shipping")

    expect(page.locator(".card", has_text="Copied calls").locator("td")).to_have_text(
        ["result", "1"]
    )
    mesh.router.admin.abort("shipping")


def test_a_page_that_is_opened_late_has_the_earlier_evidence_and_events(mesh, page, visit):
    def samples():
        figures = next(it for it in admin.figures("shipping").services if it.name == "shipping")
        return figures.evidence.rollout_id == rollout.id and figures.evidence.samples

    admin = mesh.router.admin
    rollout = admin.start("shipping", "2.0.0")
    eventually(samples)
    admin.abort("shipping")

    visit("rollouts/shipping")
    moments = page.get_by_role("img", name="Progress to a rollback").locator("rect")
    expect(moments).to_have_count(len(samples()) + 2)  # With its start and its end.
    visit("events?filter=shipping")
    expect(page.locator("tbody tr").first).to_contain_text("shipping 2.0.0 rolled back")
