"""The mesh, one service, and chat."""

import json

import pytest

from support.browser import button, expect
from support.crowd import HOSTILE


def test_the_graph_shows_every_service_with_no_box_on_another(mesh, page, visit):
    visit()

    expect(page.locator(".node")).to_have_count(len(mesh.router.listing().services))
    boxes = page.locator(".node rect").evaluate_all(
        "all => all.map((it) => it.getBoundingClientRect().toJSON())"
    )
    assert len(boxes) >= 50
    for index, one in enumerate(boxes):
        for other in boxes[:index]:
            assert abs(one["x"] - other["x"]) >= one["width"] or (
                abs(one["y"] - other["y"]) >= one["height"]
            )


def test_a_filter_or_a_click_leaves_only_the_neighbours(page, visit):
    visit()

    page.get_by_label("Filter").fill("embed")
    expect(page.locator(".node .name")).to_have_text(["embed", "indexer", "research"])

    page.locator(".node", has_text="indexer").click()
    expect(page.locator(".node .name")).to_have_text(
        ["dedupe", "embed", "indexer", "ingest", "split_text", "vector_store"]
    )


def test_a_skill_is_called_from_the_form_of_its_schema(page, visit):
    visit("services/quote")

    page.get_by_label("item").fill('green "tea"')
    page.get_by_label("units").fill(str(2**53 + 1))
    page.get_by_label("speed").select_option("courier")
    page.get_by_label("notes").fill('["fragile"]')
    button(page, "Call").click()

    assert json.loads(page.get_by_label("Output").inner_text()) == {
        "item": 'green "tea"',
        "units": 2**53 + 1,
        "speed": "courier",
        "gift": False,
        "notes": ["fragile"],
    }

    page.get_by_label("units").fill("1.5")
    button(page, "Call").click()
    expect(page.locator("main").get_by_role("alert")).to_contain_text("INVALID_INPUT")


def test_a_live_update_keeps_the_focus_and_what_was_typed(mesh, page, visit):
    visit("services/git_diff")
    page.get_by_label("question").fill("half a thou")
    expect(page.get_by_text("It has had no calls")).to_be_visible()

    mesh.client.call("git_diff")
    expect(page.get_by_role("img", name="Latency")).to_be_visible()
    page.keyboard.type("ght")

    expect(page.get_by_label("question")).to_have_value("half a thought")


def test_a_chat_shows_tool_calls_and_remembers_earlier_turns(page, visit):
    visit("chat")
    page.get_by_role("link", name="clerk").click()

    for turn in (1, 2):
        page.get_by_label("Message").fill("What does tea cost?")
        page.keyboard.press("Enter")
        expect(page.get_by_role("link", name="See the run")).to_have_count(turn)

    expect(page.locator(".step.text")).to_have_text(
        ["That was question 1.", "That was question 2."]
    )
    expect(page.locator(".step.aside").first).to_have_text('→ quote {"item":"tea"}')
    expect(page.locator(".byline").last).to_contain_text("20 tokens in, 10 out, cost 0.006")


def test_stopping_a_turn_cancels_its_run(mesh, page, visit):
    visit("chat/patient")
    button(page, "Send").click()
    expect(page.get_by_role("log")).to_contain_text("Waiting.")

    button(page, "Stop").click()

    expect(page.get_by_role("log")).to_contain_text("Stopped.")
    visit("runs?service=patient")
    expect(page.locator("tbody tr").first).to_contain_text("cancelled")


def test_hostile_text_stays_text(page, visit):
    def shows_it_as_text(*selectors):
        for selector in selectors:
            expect(page.locator(selector).first).to_contain_text(HOSTILE)
        assert page.locator("main img, main script").count() == 0

    visit("services/hostile")
    page.get_by_label("text").fill(HOSTILE)
    button(page, "Call").click()
    shows_it_as_text("p.prose", ".field > small", ".step", ".turn .note", ".facts")

    page.get_by_role("link", name="See the run").click()
    shows_it_as_text(".payload pre", "main > .note")
    visit("runs?service=hostile")
    shows_it_as_text(".gist")
    visit("mesh?focus=hostile")
    shows_it_as_text("aside .gist")


def test_the_browser_itself_refuses_to_parse_text_as_markup(browser, mesh):
    with browser.new_page() as page:
        page.goto(f"http://{mesh.router.http_address}")

        with pytest.raises(Exception, match="TrustedHTML"):
            page.evaluate("(text) => { document.body.innerHTML = text }", HOSTILE)
