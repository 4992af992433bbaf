"""The page while versions, keys and servers change under it."""

import re

from playwright.sync_api import expect

from densor.registry.store import Registry
from tests.playground.actions import add_condition, choose, field, give_key, menu, press, settled
from tests.playground.awkward import KEY
from tests.servers import free_port, running


def test_a_key_is_asked_for_and_never_shown(locked_page):
    page = locked_page
    expect(page.get_by_label("API key")).to_be_focused()
    for key, outcome in [("wrong", "The server refused that key."), (KEY, "at least this unusual")]:
        page.keyboard.type(key)
        page.keyboard.press("Enter")
        expect(page.get_by_text(outcome)).to_be_visible()
    assert "$DENSOR_API_KEY" in page.locator("#score pre").inner_text()
    assert KEY not in page.content() + page.url


def test_the_cards_wait_for_a_version_and_the_record_stays(page, registry, penguins_model):
    for _ in range(2):
        registry.register("slow", penguins_model)
    choose(page, "slow")
    held = []
    page.route("**/models/slow@2", lambda route: held.append(route), times=1)
    add_condition(page, "species", "is", "Gentoo")
    with page.expect_request("**/models/slow@2"):
        menu(page).select_option("slow@2")
    field(page, "bill_length_mm").fill("44.0")
    page.wait_for_url(re.compile("slow%402.*%3A44%2C"))
    expect(page.locator("main pre, #risk, .plot")).to_have_count(0)
    expect(page.get_by_role("button", name="Draw samples")).to_be_disabled()

    held[0].continue_()
    settled(page, "#score", "slow@2")
    page.keyboard.type("5")
    settled(page, "#score", '"bill_length_mm":44.05')
    press(page, "Draw samples")
    settled(page, "#samples", '"given":{"species":"Gentoo"}')
    page.reload()
    settled(page, "#score", "slow@2")
    expect(field(page, "bill_length_mm")).to_have_value("44.05")


def test_the_menu_follows_training_promotion_and_rollback(page, registry, penguins_model):
    versions = page.locator("optgroup[label=birds] option")
    registry.register("birds", penguins_model)
    expect(versions).to_have_text(["birds@1 (live)"])
    choose(page, "birds")
    registry.promote(str(registry.register("birds", penguins_model)))
    expect(versions).to_have_text(["birds@2 (live)", "birds@1"])
    expect(menu(page)).to_have_value("birds@1")
    press(page, "Switch to birds@2, which is live")
    settled(page, "#score", "birds@2")
    registry.rollback("birds")
    expect(versions).to_have_text(["birds@2", "birds@1 (live)"])
    expect(page.get_by_role("button", name="Switch to birds@1")).to_be_visible()


def test_a_key_that_no_header_could_hold_is_asked_for_again(locked_page):
    page = locked_page
    give_key(page, f"“{KEY}”")
    expect(page.get_by_text("The server refused that key.")).to_be_visible()
    page.reload()
    give_key(page)
    expect(page.locator("#risk")).to_be_visible()


def test_the_page_outlasts_an_empty_registry_a_restart_and_a_new_key(blank_page, penguins_model, tmp_path):
    page, port = blank_page, free_port()
    with running(tmp_path, port) as server:
        page.goto(server.url)
        expect(page.get_by_text("The registry is empty")).to_be_visible()
        Registry(tmp_path).register("penguins", penguins_model)
        field(page, "body_mass_g").fill("4321")
        settled(page, "#score", "4321")
    expect(page.locator("#connection")).to_contain_text("The server is not answering")
    with running(tmp_path, port, api_keys=KEY):
        field(page, "body_mass_g").fill("4322")
        give_key(page)
        settled(page, "#score", "$DENSOR_API_KEY")
        expect(page.locator("#risk")).to_be_visible()
        expect(field(page, "body_mass_g")).to_have_value("4322")
