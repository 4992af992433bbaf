"""The columns that an explanation names."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from tests.anomaly.orders import orders, quick_fit


def reasons_for(model, record):
    return model.score_cells(model.parse([record]), explain=True).reasons[0]


@pytest.mark.parametrize(("column", "value"), [("height", 2.6), ("weight", 160.0)], ids=["first", "last"])
def test_a_corrupt_cell_comes_first_with_the_value_expected(orders_model, usual, column, value):
    reasons = reasons_for(orders_model, usual | {column: value})
    assert (reasons[0]["column"], reasons[0]["value"]) == (column, value)
    assert reasons[0]["expected"] == pytest.approx(usual[column], rel=0.02)
    surprises = [reason["surprise"] for reason in reasons]
    assert surprises == sorted(surprises, reverse=True)


def test_a_pair_that_is_odd_only_together_names_both(orders_model, usual):
    reasons = reasons_for(orders_model, usual | {"sex": "female", "height": 1.7, "weight": 70.0})
    assert {reason["column"] for reason in reasons[:2]} == {"sex", "role"}


def test_a_new_label_is_named_and_omitted_columns_are_not(orders_model):
    reasons = reasons_for(orders_model, {"country": "ZZ", "age": 45})
    assert (reasons[0]["column"], reasons[0]["expected"]) == ("country", "US")
    assert {reason["column"] for reason in reasons} <= {"country", "age"}


def test_a_later_week_changes_no_surprise(orders_model, usual):
    odd = usual | {"weight": 70.0}
    now, later = (
        reasons_for(orders_model, r) for r in (odd, odd | {"placed": odd["placed"] + timedelta(weeks=99)})
    )
    assert {r["column"]: r["surprise"] for r in later} == pytest.approx(
        {r["column"]: r["surprise"] for r in now}, rel=1e-4
    )


def test_an_odd_hour_is_answered_from_the_records_own_week(orders_model, usual):
    night = datetime(2025, 6, 4, 3)
    [reason, *_] = reasons_for(orders_model, usual | {"placed": night})
    expected = datetime.fromisoformat(reason["expected"])
    assert reason["column"] == "placed"
    assert 9 <= expected.hour < 17
    assert abs(expected - night) < timedelta(days=4)


def test_a_network_with_one_order_flags_and_explains():
    train, valid = (orders(600, seed).select("height", "age", "weight") for seed in (0, 1))
    model = quick_fit(train, steps=100, valid=valid, family="rnade")
    records = [{"height": 1.7, "age": 45, "weight": 70.0}, {"age": 45}, {"age": 140}]
    assert model.score(records)["anomaly"].to_list() == [False, False, True]
    for column, value in (("height", 2.6), ("weight", 160.0)):
        assert reasons_for(model, records[0] | {column: value})[0]["column"] == column


def test_a_wide_table_names_its_corrupt_column():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 1)) + rng.normal(0, 0.3, (400, 80))
    model = quick_fit(rows[:300], steps=20, valid=rows[300:])
    record = pl.DataFrame(rows[:1], schema=model.table.names).with_columns(x61=25.0)
    [score] = model.score(record, explain=True).to_dicts()
    assert score["anomaly"]
    assert score["reasons"][0]["column"] == "x61"
