"""Drawing and downloading samples."""

import re

import numpy as np
import polars as pl
from playwright.sync_api import expect

import densor
from tests.playground.actions import add_condition, choose, download_samples, press, run_curl, settled
from tests.playground.awkward import QUICK


def test_downloaded_samples_keep_the_conditions_and_match_the_preview(page, tmp_path):
    add_condition(page, "species", "is", "Adelie")
    add_condition(page, "species", "is", "Gentoo")
    add_condition(page, "body_mass_g", "is at least", 4000)
    add_condition(page, "body_mass_g", "is at most", 5000)
    path = download_samples(page)
    rows = pl.read_csv(path)
    assert rows.height == 100
    assert set(rows["species"]) == {"Adelie", "Gentoo"}
    assert rows["body_mass_g"].is_between(4000, 5000).all()
    shown = page.locator(f"#samples td:nth-child({rows.columns.index('body_mass_g') + 1})").all_inner_texts()
    assert list(map(float, shown)) == rows["body_mass_g"][:10].to_list()
    run_curl(page, "#samples", tmp_path)
    assert (tmp_path / "samples.csv").read_bytes() == path.read_bytes()


def test_an_image_is_shown_and_completed(page, registry):
    images = np.random.default_rng(0).integers(0, 256, (300, 4, 2), dtype=np.uint8)
    registry.register("images", densor.fit(images, valid=images, family="nits-conv", recipe=QUICK))
    choose(page, "images")
    expect(page.locator("#distribution pre")).to_contain_text("image[2][0]")
    expect(page.locator(".marker")).to_be_visible()
    page.get_by_label("Rows observed").fill("1")
    settled(page, "#score", "[null,null]")
    expect(page.locator("#distribution .plot")).to_be_visible()
    page.get_by_role("button", name="Draw samples").click()
    expect(page.locator(".gallery canvas")).to_have_count(40)
    pixels = page.locator("canvas.picture").evaluate_all(
        "pictures => pictures.map((picture) => [...picture.getContext('2d').getImageData(0, 0, 2, 4).data])"
    )
    assert len({tuple(picture[:8]) for picture in pixels}) == 1
    assert len({tuple(picture[8:]) for picture in pixels}) > 30


def test_two_downloads_at_once_both_arrive(page):
    press(page, "Draw samples")
    expect(page.locator("#samples tbody tr")).to_have_count(10)
    held, names = [], set()
    page.route("**/sample", lambda route: held.append(route))
    for format in ("CSV", "Parquet"):
        with page.expect_request("**/sample"):
            press(page, f"Download {format}")
    expect(page.locator("#samples button[aria-busy=true]")).to_have_count(2)
    for route in held:
        with page.expect_download() as started:
            route.continue_()
        names.add(started.value.suggested_filename)
    assert names == {"samples.csv", "samples.parquet"}


def refusal(page):
    press(page, "Draw samples")
    expect(page.locator("#samples .error")).to_be_visible()
    return page.locator("#samples .error").inner_text()


def test_a_condition_out_of_range_names_the_range_and_the_box_that_lifts_it(page):
    add_condition(page, "sex", "is", "male")
    add_condition(page, "body_mass_g", "is at least", 6400)
    text = refusal(page)
    assert text.startswith("“body_mass_g is at least 6400”: in training it ran from 2700 to 6300")
    expect(page.locator(".condition.odd")).to_have_count(1)
    page.get_by_label(re.search("untick “(.*)”", text)[1]).uncheck()
    expect(page.locator("#samples .error")).to_be_visible()
    press(page, "Draw samples")
    expect(page.locator("#samples tbody tr")).to_have_count(10)


def test_a_value_off_the_step_names_the_step(page):
    add_condition(page, "flipper_length_mm", "is", 200.5)
    text = refusal(page)
    assert text.startswith("“flipper_length_mm is 200.5”: the column has only multiples of 1")
    assert "untick" not in text


def test_a_rule_that_no_record_meets_is_named(page):
    add_condition(page, "sex", "is", "male")
    press(page, "Compare two columns")
    page.get_by_label("Left column").select_option(label="body_mass_g")
    page.get_by_label("Right column").select_option(label="bill_depth_mm")
    text = refusal(page)
    assert "Loosen or remove “body_mass_g <= bill_depth_mm”" in text
    assert "bill_depth_mm ran from 13.1 to 21.5" in text
    assert "male" not in text
    assert "restrict" not in text
