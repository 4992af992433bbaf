"""The queue of a dropped file, and the labels that come of it."""

import csv
import json

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

import densor
from densor.tables.io.reading import read_table
from densor.tables.io.writing import write_batches
from tests.playground.actions import (
    choose,
    download,
    field,
    run_curl,
    upload,
)
from tests.playground.awkward import FORMULA, MARKUP, QUICK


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


@pytest.fixture
def burst(penguins):
    """Six alike birds at the end, and text that a spreadsheet or a careless CSV writer would spoil."""
    heavy = pl.concat([penguins.head(1)] * 6).with_columns(body_mass_g=pl.int_range(6) + 99_000)
    rows = pl.concat([penguins, heavy])
    notes = np.resize(np.array([FORMULA, 'a "b", c\nd', None, MARKUP, "'quoted", "Größe"]), rows.height)
    return rows.insert_column(0, pl.Series("@note", notes.tolist()))


@pytest.mark.parametrize("name", ["birds.csv.gz", "birds.xlsx", "birds.parquet", "birds.jsonl"])
def test_the_download_is_the_whole_file_with_the_marks(page, burst, tmp_path, name):
    write_batches([burst], tmp_path / name)
    upload(page, tmp_path / name)
    page.get_by_role("button", name="Fraud: row").first.click()
    page.get_by_role("button", name="Fraud: 5 look-alikes").click()
    page.get_by_role("button", name="Show 5 look-alikes").click()
    spared = page.get_by_role("row").filter(has_text="Like row").last
    expect(spared.locator("mark").first).to_contain_text("9900")
    spared.get_by_role("button", name="Fine").click()
    expect(page.get_by_text("Marked: 5 fraud, 1 fine.")).to_be_visible()
    path = download(page, "Download with labels").rename(tmp_path / "labelled.csv")

    labels = [None] * 344 + [1] * 6
    labels[int(spared.locator("td").first.inner_text()) - 1] = 0
    expected = burst.with_columns(is_fraud=pl.Series(labels))
    assert read_table(path).cast(expected.schema).equals(expected)
    with path.open(encoding="utf-8", newline="") as file:
        assert not any(cell.startswith(("=", "@")) for row in csv.reader(file) for cell in row)


def test_labels_train_a_model_and_add_up_over_rounds(page, registry, burst, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    burst.write_csv("birds.csv", separator=";", decimal_comma=True)
    upload(page, tmp_path / "birds.csv")
    for mark in ("Fraud: row", "Fraud: 5 look-alikes"):
        page.get_by_role("button", name=mark).first.click()
    *_, name, _, _, _, label = page.locator("#upload code").inner_text().split()
    path = download(page, "Download with labels").rename(tmp_path / name)
    model = densor.fit(path, valid=path, label=label, ignore=["@note", "year"], recipe=QUICK)
    assert (model.card.rows, label in model.table.names) == (344, False)

    field(page, "year").fill("2031")
    choose(page, "penguins", registry.register("penguins", model).version)
    expect(page.get_by_text("Chance of being labelled an anomaly")).to_be_visible()
    expect(page.get_by_text("Marked: 6 fraud, 0 fine.")).to_be_visible()
    upload(page, path)
    page.get_by_role("button", name="Fraud: row").last.click()
    again = pl.read_csv(download(page, "Download with labels"), infer_schema_length=None)
    assert (again.width, again[label].sum()) == (burst.width + 1, 7)
    field(page, "body_mass_g").fill("4000")
    choose(page, "penguins")
    expect(field(page, "year")).to_have_value("2031")  # It was kept through a version that has no year.


@pytest.mark.parametrize(
    ("label", "text", "expected"),
    [
        ("state=-1,a", "x,state\n1,ok\n2,ok\n3,ok\n", 'x,state\n1,"\'-1,a"\n2,fine\n3,ok\n'),
        ("=a=b", "'=a\nb\nb\n\n", "'=a\nb\nfine\n\n"),
        (None, "is_fraud\nmaybe\n\nno\n", "is_fraud,is_fraud_2\nmaybe,1\n,0\nno,\n"),
    ],
)
def test_marks_go_where_the_label_option_looks_for_them(locked_page, label, text, expected):
    labelled = locked_page.evaluate(
        """async ([label, text]) => {
            const sheet = new (await import("./playground/sheet.js")).Sheet(text);
            return sheet.labelled(sheet.labelling(label), new Map([[0, "fraud"], [1, "fine"]])).text();
        }""",
        [label, text],
    )
    assert labelled == expected


def test_marks_are_not_dropped_without_asking(page, burst, tmp_path):
    burst.write_csv(path := tmp_path / "birds.csv")
    upload(page, path)
    page.get_by_role("button", name="Fine: row").first.click()
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    upload(page, path)
    assert asked == ["Discard your marks on birds.csv? They are not downloaded."]
    expect(page.get_by_text("Marked: 0 fraud, 1 fine.")).to_be_visible()


def test_missing_and_extra_columns_and_new_spellings_get_a_notice(page, penguins, tmp_path):
    rows = penguins.drop("bill_depth_mm").with_columns(pl.col("island") + " Island", ring=1)
    rows.rename(str.upper).write_csv(path := tmp_path / "birds.csv")
    upload(page, path)
    for text in ("judged without: bill_depth_mm.", "100.0% of island", "so not used: RING."):
        expect(page.locator("#upload .result")).to_contain_text(text)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("bad.csv", "body_mass_g\n3000\nheavy\n", "row 2, body_mass_g: expected a number"),
        ("old.xls", "", "Save it as .xlsx"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(page, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    page.locator("#file").set_input_files(tmp_path / name)
    expect(page.locator("#upload .error")).to_contain_text(message)
