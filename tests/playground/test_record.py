"""The record, its risk and its plot."""

import json

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.playground.actions import (
    GENTOO,
    choose,
    enter,
    field,
    plot,
    run_curl,
    settled,
)


@pytest.fixture(scope="module")
def stored_model(registry):
    """Unlike a model that was never stored, it uses the graphs that the server has compiled."""
    return registry.load("penguins@1")


def test_an_edit_changes_risk_reasons_and_plot(page, stored_model, tmp_path):
    enter(page, GENTOO)
    settled(page, "#score", json.dumps([GENTOO], separators=(",", ":")))
    expect(page.locator("#score .badge")).to_have_text("Not flagged")
    plot(page, "body_mass_g")
    field(page, "body_mass_g").fill("12000")
    settled(page, "#score", '"body_mass_g":12000')
    expect(page.locator("#score .badge")).to_have_text("Anomaly")
    expect(page.locator(".reasons li").first).to_contain_text("body_mass_g is 12000;")
    expect(page.locator(".marker")).to_contain_text("this record: 12000")
    risk = stored_model.score(pl.DataFrame([GENTOO | {"body_mass_g": 12000}]))["risk"][0]
    assert float(page.locator("#risk").inner_text()) == pytest.approx(risk, abs=0.02)
    assert json.loads(run_curl(page, "#score", tmp_path))["results"][0]["risk"] == pytest.approx(
        risk, rel=1e-3
    )


def test_labels_plot_the_conditional_probabilities(page, stored_model):
    enter(page, GENTOO)
    page.get_by_label("Column to plot").select_option(label="sex")
    settled(page, "#distribution", '"body_mass_g":5100}],"targets":["sex"]')
    male = stored_model.conditional(pl.DataFrame([GENTOO]), ["sex"])["sex=male"][0]
    row = page.locator(".labels li").filter(has=page.get_by_text("male", exact=True))
    assert float(row.locator(".quiet").inner_text().rstrip("%")) == pytest.approx(100 * male, abs=0.06)


def test_histogram_of_quantiles_gives_a_die_a_sixth_a_face(page):
    bins = page.evaluate(
        """async () => {
            const { LEVELS, histogram } = await import("./playground/histogram.js");
            return histogram(LEVELS.map((level) => Math.ceil(6 * level)), 1);
        }"""
    )
    assert bins["centres"] == [1, 2, 3, 4, 5, 6]
    assert bins["shares"] == pytest.approx([1 / 6] * 6, abs=0.005)


def test_bad_values_are_named_and_empty_cells_are_sent_as_null(page):
    field(page, "body_mass_g").fill("heavy")
    expect(page.locator("#score .error")).to_contain_text("body_mass_g: expected a number, got 'heavy'")
    expect(page.locator("#risk")).to_have_count(0)
    page.get_by_label("body_mass_g is empty").check()
    settled(page, "#score", '"body_mass_g":null')
    expect(page.locator("#risk")).to_be_visible()


def test_another_record_is_drawn_and_its_command_copied(page):
    before = page.locator("#score pre").text_content()
    page.get_by_role("button", name="Draw another").click()
    expect(page.locator("#score pre")).not_to_have_text(before)
    page.context.grant_permissions(["clipboard-read"])
    page.locator("#score").get_by_role("button", name="Copy").click()
    assert (
        page.evaluate("navigator.clipboard.readText()").strip() == page.locator("#score pre").text_content()
    )


def test_a_spelling_that_only_the_service_reads_is_marked_in_the_same_place(page):
    enter(page, GENTOO)
    plot(page, "body_mass_g")
    places = []
    for text in ("5100", "5,100"):
        field(page, "body_mass_g").fill(text)
        expect(page.locator(".marker")).to_have_text(f"this record: {text}")
        places.append(page.locator(".marker").evaluate("marker => parseFloat(marker.style.left)"))
    assert places[1] == pytest.approx(places[0], abs=2)


def test_the_plot_stays_on_its_column_when_another_is_edited(page):
    plot(page, "sex")
    field(page, "body_mass_g").fill("3333")
    settled(page, "#distribution", '"body_mass_g":3333')
    expect(page.locator("#distribution pre")).to_contain_text('"targets":["sex"]')


def test_a_link_that_is_cut_short_or_names_no_version_says_so(page):
    link = page.url
    page.goto(link[:-9])
    expect(page.get_by_text("The link is damaged")).to_be_visible()
    page.goto(link.replace("penguins%401", "penguins%4099"))
    expect(page.locator("#connection")).to_contain_text("99")
    expect(page.locator("#risk")).to_have_count(0)
    choose(page, "penguins")
    expect(page.locator("#connection")).to_be_hidden()
