"""The playground, used as a person would use it."""

import json
import os
import subprocess

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.playground.awkward import FORMULA, KEY, LONG, MARKUP, SHELL

GENTOO = {"species": "Gentoo", "island": "Biscoe", "flipper_length_mm": 216, "body_mass_g": 5100}


def field(page, name):
    return page.locator("#editor").get_by_label(name, exact=True)


def enter(page, record):
    """Leaves every other field unknown."""
    for name in page.locator("#editor .caption label").all_inner_texts():
        control = field(page, name)
        if control.evaluate("control => control.tagName") == "SELECT":
            control.select_option(label=record.get(name, "(unknown)"))
        else:
            control.fill(str(record.get(name, "")))


def choose(page, name):
    page.get_by_label("Model", exact=True).select_option(f"{name}@1")
    settled(page, "#score", f"{name}@1")


def settled(page, card, text):
    """Waits for the answer to the request that holds `text`."""
    expect(page.locator(f"{card} pre")).to_contain_text(text)
    expect(page.locator(f"{card} .outcome")).to_have_attribute("aria-busy", "false")


def run_curl(page, card, folder):
    command = page.locator(f"{card} pre").inner_text()
    environment = {"PATH": os.environ["PATH"], "DENSOR_API_KEY": KEY}
    return subprocess.run(["sh", "-c", command], cwd=folder, env=environment, capture_output=True).stdout


def add_condition(page, column, operator, value):
    page.get_by_role("button", name="Add a condition").click()
    row = page.locator(".condition").last
    row.get_by_label("Column").select_option(label=column)
    row.get_by_label("Condition").select_option(label=operator)
    control = row.get_by_label("Value")
    control.select_option(label=value) if isinstance(value, str) else control.fill(str(value))


def download(page):
    page.get_by_role("button", name="Draw samples").click()
    with page.expect_download() as started:
        page.get_by_role("button", name="Download CSV").click()
    return started.value.path()


def test_a_key_is_asked_for_and_never_shown(locked_page):
    page = locked_page
    expect(page.get_by_label("API key")).to_be_focused()
    for key, outcome in [("wrong", "The server refused that key."), (KEY, "at least this unusual")]:
        page.keyboard.type(key)
        page.keyboard.press("Enter")
        expect(page.get_by_text(outcome)).to_be_visible()
    assert "$DENSOR_API_KEY" in page.locator("#score pre").inner_text()
    assert KEY not in page.content() + page.url


def test_an_edit_changes_risk_reasons_and_plot(page, penguins_model, tmp_path):
    enter(page, GENTOO)
    settled(page, "#score", json.dumps([GENTOO], separators=(",", ":")))
    expect(page.locator(".badge")).to_have_text("Not flagged")
    field(page, "body_mass_g").fill("12000")
    settled(page, "#score", '"body_mass_g":12000')
    expect(page.locator(".badge")).to_have_text("Anomaly")
    expect(page.locator(".reasons li").first).to_contain_text("body_mass_g is 12000; expected")
    expect(page.locator(".marker")).to_contain_text("this record: 12000")
    risk = penguins_model.score(pl.DataFrame([GENTOO | {"body_mass_g": 12000}]))["risk"][0]
    assert float(page.locator("#risk").inner_text()) == pytest.approx(risk, abs=0.02)
    assert json.loads(run_curl(page, "#score", tmp_path))["results"][0]["risk"] == pytest.approx(
        risk, rel=1e-3
    )


def test_labels_plot_the_conditional_probabilities(page, penguins_model):
    enter(page, GENTOO)
    page.get_by_label("Column to plot").select_option(label="sex")
    settled(page, "#distribution", '"body_mass_g":5100}],"targets":["sex"]')
    male = penguins_model.conditional(pl.DataFrame([GENTOO]), ["sex"])["sex=male"][0]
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


def test_downloaded_samples_keep_the_conditions_and_match_the_preview(page, tmp_path):
    add_condition(page, "species", "is", "Adelie")
    add_condition(page, "species", "is", "Gentoo")
    add_condition(page, "body_mass_g", "is at least", 4000)
    add_condition(page, "body_mass_g", "is at most", 5000)
    path = download(page)
    rows = pl.read_csv(path)
    assert rows.height == 100
    assert set(rows["species"]) == {"Adelie", "Gentoo"}
    assert rows["body_mass_g"].is_between(4000, 5000).all()
    shown = page.locator(f"#samples td:nth-child({rows.columns.index('body_mass_g') + 1})").all_inner_texts()
    assert list(map(float, shown)) == rows["body_mass_g"][:10].to_list()
    run_curl(page, "#samples", tmp_path)
    assert (tmp_path / "samples.csv").read_bytes() == path.read_bytes()


def test_a_rule_holds_in_samples_and_clashing_conditions_are_named(page):
    choose(page, "awkward")
    page.get_by_role("button", name="Compare two columns").click()
    page.get_by_label("Left column").select_option(label="at")
    page.get_by_label("Right column").select_option(label="day")
    rows = pl.read_csv(download(page), try_parse_dates=True)
    assert (rows["at"].dt.date() <= rows["day"]).all()
    add_condition(page, "constructor", "is", 2)
    add_condition(page, "constructor", "is at least", 3)
    page.get_by_role("button", name="Draw samples").click()
    expect(page.get_by_text("constructor: give either values")).to_be_visible()


def test_another_record_is_drawn_and_its_command_copied(page):
    before = page.locator("#score pre").text_content()
    page.get_by_role("button", name="Draw another").click()
    expect(page.locator("#score pre")).not_to_have_text(before)
    page.context.grant_permissions(["clipboard-read"])
    page.locator("#score").get_by_role("button", name="Copy").click()
    assert (
        page.evaluate("navigator.clipboard.readText()").strip() == page.locator("#score pre").text_content()
    )


def test_a_dropped_file_shows_its_most_unusual_rows(page, penguins, tmp_path):
    rows = penguins.with_columns(penguins["body_mass_g"].clone().scatter(41, 20000))
    name, text = "it's $(touch made).csv", rows.write_csv(separator=";")
    files = page.evaluate_handle(
        """([name, text]) => {
            const data = new DataTransfer();
            data.items.add(new File([text], name));
            return data;
        }""",
        [name, text],
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": files})
    expect(page.locator("#upload [role=status]")).to_contain_text("of 344 rows are flagged")
    expect(page.locator("#upload tbody tr").first.locator("td").first).to_have_text("42")
    page.get_by_role("button", name="Open row 42").click()
    expect(field(page, "body_mass_g")).to_have_value("20000")
    (tmp_path / name).write_text(text)
    assert json.loads(run_curl(page, "#upload", tmp_path))["results"][0]["row"] == 41
    assert not (tmp_path / "made").exists()


def test_text_stays_text_in_the_page_the_shell_and_the_download(page, tmp_path):
    choose(page, "awkward")
    field(page, "account").select_option(label=str(LONG))
    field(page, MARKUP).select_option(label=SHELL)
    settled(page, "#distribution", f'"targets":["{MARKUP}"]')
    expect(page.locator(".labels li").filter(has_text="this record")).to_contain_text(SHELL)
    assert json.loads(run_curl(page, "#score", tmp_path))["results"][0]["unseen"] == []
    assert list(tmp_path.iterdir()) == []
    cells = set(pl.read_csv(download(page))[MARKUP])
    assert cells == {MARKUP, SHELL, f"'{FORMULA}"}
    assert page.locator("main img").count() == 0


def test_dates_and_times_are_plotted_with_the_value_marked(page):
    choose(page, "awkward")
    for name, value in [("at", "2024-01-15T12:00:00"), ("day", "2024-01-15"), ("clock", "12:00:00")]:
        field(page, name).fill(value)
        settled(page, "#distribution", f'"targets":["{name}"]')
        expect(page.locator(".marker")).to_have_text(f"this record: {value}")


def test_a_spelling_that_only_the_service_reads_is_marked_in_the_same_place(page):
    enter(page, GENTOO)
    places = []
    for text in ("5100", "5,100"):
        field(page, "body_mass_g").fill(text)
        expect(page.locator(".marker")).to_have_text(f"this record: {text}")
        settled(page, "#distribution", '"targets":["body_mass_g"]')
        places.append(page.locator(".marker").bounding_box()["x"])
    assert places[1] == pytest.approx(places[0], abs=15)


def test_an_image_is_shown_and_completed(page):
    choose(page, "images")
    expect(page.locator("#distribution pre")).to_contain_text("image[2][0]")
    expect(page.locator(".marker")).to_be_visible()
    page.get_by_label("Rows observed").fill("1")
    settled(page, "#score", "[null,null]")
    expect(page.locator("#distribution .plot")).to_be_visible()
    page.get_by_label("Keep the observed rows").check()
    page.get_by_role("button", name="Draw samples").click()
    expect(page.locator(".gallery canvas")).to_have_count(40)
    pixels = page.locator("canvas.picture").evaluate_all(
        "pictures => pictures.map((picture) => [...picture.getContext('2d').getImageData(0, 0, 2, 4).data])"
    )
    assert len({tuple(picture[:8]) for picture in pixels}) == 1
    assert len({tuple(picture[8:]) for picture in pixels}) > 30


def test_samples_can_be_drawn_by_keyboard_on_a_narrow_screen(page):
    page.set_viewport_size({"width": 340, "height": 700})
    draw = page.get_by_role("button", name="Draw samples")
    for _ in range(60):
        if draw.evaluate("button => button === document.activeElement"):
            break
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#samples tbody tr")).to_have_count(10)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
