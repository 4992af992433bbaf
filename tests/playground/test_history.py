"""A model of events: each entity's time line, and where its events come from."""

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
    expect(page.locator("#history")).to_contain_text("has no history, so it is judged as new")
    field(page, "customer").fill("007")
    field(page, "time").fill("2024-01-07T10:00:00")
    expect(page.locator("#history")).to_contain_text("007: 3 earlier events, 1 not earlier")
    expect(page.locator("#history")).to_contain_text("1 known as fraud")
    plot, marker = (page.locator(f"#history .{part}").bounding_box() for part in ("u-over", "marker"))
    assert (marker["x"] - plot["x"]) / plot["width"] == pytest.approx(6 / 8, abs=0.03)
    assert len(remembered(server, "007")) == 4


def test_a_row_of_a_file_keeps_its_history_and_its_risk(page, server, tmp_path):
    EVENTS.rename(str.upper).write_csv(tmp_path / "cards.csv", separator=";")
    choose(page, "cards")
    upload(page, tmp_path / "cards.csv")
    row, risk = (page.locator(f"#upload td {part}").first.inner_text() for part in ("button", "b"))
    own = EVENTS.row(int(row.replace(",", "")) - 1, named=True)
    earlier = EVENTS.filter(EVENTS["time"] < own["time"], customer=own["customer"]).height
    page.get_by_role("button", name="Open row").first.click()
    settled(page, "#score", own["customer"])
    expect(page.locator("#risk")).to_have_text(risk)
    expect(page.locator("#history")).to_contain_text(f"{own['customer']}: {earlier} earlier event")

    press(page, "Use what the server remembers")
    expect(page.locator("#history")).to_contain_text("has no history")
    assert remembered(server, own["customer"]) == []


def test_a_drawn_record_comes_with_a_history(page):
    choose(page, "cards")
    press(page, "Draw another")
    expect(page.locator("#history")).to_contain_text("from a drawn sample")
    expect(page.locator("#history .marker")).to_be_visible()
    choose(page, "penguins")
    expect(page.locator("#history")).to_be_hidden()
