"""A model of events: each entity's time line, and where its events come from."""

import polars as pl
import pytest
from playwright.sync_api import expect

import densor
from tests.evaluation.payments import customers
from tests.playground.actions import choose, field, press, settled, upload
from tests.playground.awkward import QUICK

EVENTS = customers(3000)


@pytest.fixture(scope="module", autouse=True)
def _model(server, registry):
    model = densor.fit(EVENTS, entity="customer", label="fraud", label_delay="1d", recipe=QUICK)
    registry.register("cards", model)


def remembered(server, customer):
    request = {"model": "cards", "records": [{"customer": customer}]}
    return server.http.post("/history", json=request).json()["results"][0]["customer"]


def test_the_record_lies_on_its_entitys_remembered_time_line_and_adds_nothing(page, server):
    records = [
        {"customer": "007", "time": f"2024-01-0{day}T10:00:00", "amount": 20 + day, "fraud": int(day == 2)}
        for day in (1, 2, 3, 9)
    ]
    choose(page, "cards")
    server.http.post("/events", json={"model": "cards", "records": records}).raise_for_status()
    field(page, "customer").fill("nobody")
    expect(page.locator("#history")).to_contain_text("nobody has no history, so it is judged as new")
    field(page, "customer").fill("007")
    field(page, "time").fill("2024-01-07T10:00:00")
    expect(page.locator("#history")).to_contain_text("007: 3 earlier events, 1 not earlier")
    expect(page.locator("#history")).to_contain_text("1 known as fraud")
    plot, marker = (page.locator(f"#history .{part}").bounding_box() for part in ("u-over", "marker"))
    assert (marker["x"] - plot["x"]) / plot["width"] == pytest.approx(6 / 8, abs=0.03)
    assert len(remembered(server, "007")) == 4


def test_a_row_of_a_file_keeps_its_whole_history_and_its_risk(page, server, tmp_path):
    customer = EVENTS["customer"].mode().min()
    own = EVENTS.filter(customer=customer)
    large = own.tail(1).with_columns(pl.col("time").dt.offset_by("1h"), amount=9999.99, fraud=None)
    # One event is both remembered and in the file.
    rows = pl.concat(
        [large, own[5:], EVENTS.filter(pl.col("customer") != customer)[:200]], how="vertical_relaxed"
    )
    rows.rename(str.upper).write_csv(tmp_path / "cards.csv", separator=";", decimal_comma=True)
    choose(page, "cards")
    sent = {"content": own[:6].write_csv(), "headers": {"Content-Type": "text/csv"}}
    server.http.post("/events?model=cards", **sent).raise_for_status()
    upload(page, tmp_path / "cards.csv")
    opener = page.get_by_role("button", name="Open row 1", exact=True)
    risk = page.get_by_role("row").filter(has=opener).locator("b").inner_text()
    opener.click()
    settled(page, "#score", "9999.99")
    assert float(page.locator("#risk").inner_text()) == pytest.approx(float(risk), abs=0.011)
    expect(page.locator("#history")).to_contain_text(f"{customer}: {own.height} earlier events")
    expect(page.locator("#distribution .marker")).to_contain_text("9999.99")

    press(page, "Use only what the server remembers")
    expect(page.locator("#history")).to_contain_text(f"{customer}: 6 earlier events")
    assert len(remembered(server, customer)) == 6


def test_a_drawn_record_comes_with_a_history(page):
    choose(page, "cards")
    press(page, "Draw another")
    expect(page.locator("#history")).to_contain_text("from a drawn sample")
    expect(page.locator("#history .marker")).to_be_visible()
    choose(page, "penguins")
    expect(page.locator("#history")).to_be_hidden()
