"""Columns whose names, values or scales are awkward."""

import json
import re

import polars as pl
import pytest
from playwright.sync_api import expect

import densor
from tests.playground.actions import (
    add_condition,
    choose,
    download_samples,
    enter,
    field,
    give_key,
    plot,
    press,
    run_curl,
    settled,
)
from tests.playground.awkward import FORMULA, LONG, MARKUP, QUICK, SHELL, awkward_table, scales_table


@pytest.fixture(scope="module", autouse=True)
def _models(server, registry):
    registry.register("awkward", densor.fit(awkward_table(), recipe=QUICK))
    registry.register("scales", densor.fit(scales_table(), types={"seen": "timestamp"}, recipe=QUICK))


def test_text_stays_text_in_the_page_the_shell_and_the_download(page, tmp_path):
    choose(page, "awkward")
    field(page, "batch").select_option(label=str(LONG))
    field(page, MARKUP).select_option(label=SHELL)
    plot(page, MARKUP)
    expect(page.locator(".labels li").filter(has_text="this record")).to_contain_text(SHELL)
    assert json.loads(run_curl(page, "#score", tmp_path))["results"][0]["unseen"] == []
    assert list(tmp_path.iterdir()) == []
    cells = set(pl.read_csv(download_samples(page))[MARKUP])
    assert cells == {MARKUP, SHELL, f"'{FORMULA}"}
    assert page.locator("main img").count() == 0


def test_dates_and_times_are_plotted_with_the_value_marked(page):
    choose(page, "awkward")
    for name, value in [("at", "2024-01-15T12:00:00"), ("day", "2024-01-15"), ("clock", "12:00:00")]:
        field(page, name).fill(value)
        plot(page, name)
        expect(page.locator(".marker")).to_have_text(f"this record: {value}")


TICKS = {
    "dose": r"0|0\.0000\d+",
    "trace": r"0|\d(\.\d+)?e-1\d",
    "latitude": r"40\.7\d*",
    **dict.fromkeys(("seen", "booked", "closed"), r"202[34]-\d\d-\d\d"),
}
NOTE_WHAT_IS_PAINTED = """() => Object.assign(CanvasRenderingContext2D.prototype, {
    clearRect() { this.canvas.dataset.ticks = ""; },
    fillText(text) { if (!text.endsWith("%")) this.canvas.dataset.ticks += `${text} `; },
})"""


def test_every_axis_can_be_read(page):
    page.evaluate(NOTE_WHAT_IS_PAINTED)
    choose(page, "scales")
    enter(page, {})
    expect(page.locator("#distribution pre")).to_contain_text('"records":[{}]')
    for name, pattern in TICKS.items():
        plot(page, name)
        canvas = page.locator("#distribution canvas")
        expect(canvas).to_have_attribute("data-ticks", re.compile(f"^(({pattern}) ){{2,}}$"))
        ticks = canvas.get_attribute("data-ticks").split()
        assert len(set(ticks)) == len(ticks)
        expect(page.locator("#distribution .result")).to_contain_text(re.compile(f"Median ({pattern})"))


def test_a_link_restores_the_model_record_and_plot_and_is_never_sent(page, server):
    choose(page, "awkward")
    field(page, "batch").select_option(label=str(LONG))
    field(page, MARKUP).select_option(label=SHELL)
    field(page, "clock").fill("")
    page.get_by_label("constructor is empty").check()
    plot(page, "day")
    settled(page, "#score", '"constructor":null')
    page.context.grant_permissions(["clipboard-read"])
    press(page, "Copy link")
    link, asked = page.evaluate("navigator.clipboard.readText()"), page.locator("#score pre").text_content()
    assert link == page.url
    assert link.startswith(f"{server.url}/#")

    other = page.context.new_page()
    other.goto(link)
    give_key(other)
    expect(other.locator("#score pre")).to_have_text(asked)
    expect(other.locator("#distribution pre")).to_contain_text('"targets":["day"]')


def test_a_rule_holds_in_samples_and_clashing_conditions_are_named(page):
    choose(page, "awkward")
    page.get_by_role("button", name="Compare two columns").click()
    page.get_by_label("Left column").select_option(label="at")
    page.get_by_label("Right column").select_option(label="day")
    rows = pl.read_csv(download_samples(page), try_parse_dates=True)
    assert (rows["at"].dt.date() <= rows["day"]).all()
    add_condition(page, "constructor", "is", 2)
    add_condition(page, "constructor", "is at least", 3)
    page.get_by_role("button", name="Draw samples").click()
    expect(page.get_by_text("constructor: give either values")).to_be_visible()


def test_relations_are_listed(page):
    choose(page, "scales")
    relation = page.get_by_label("Relations").get_by_role("listitem").filter(has_text="gross")
    expect(relation.first).to_contain_text(re.compile("net.*every row"))
