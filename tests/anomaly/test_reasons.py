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
    assert reason["text"].startswith("placed is a Wednesday at 03:00; the rest of the record suggests about")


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


def test_every_reason_is_a_change_whose_effect_is_as_stated(orders_model, new_orders):
    rng, records = np.random.default_rng(0), new_orders[:120].to_dicts()
    for record, donor in zip(records[:90], new_orders[200:].iter_rows(named=True), strict=False):
        column = rng.choice(list(record))
        record[column] = donor[column]
    scores = orders_model.score_cells(orders_model.parse(records), explain=True)
    assert (scores.p_value <= 0.01).sum() >= 10
    changed, stated = [], []
    for record, risk, reasons in zip(records, scores.risk, scores.reasons, strict=True):
        assert reasons or risk < 2
        assert [r["surprise"] for r in reasons] == sorted((r["surprise"] for r in reasons), reverse=True)
        for reason in reasons:
            assert reason["expected"] != reason["value"]
            assert reason["text"].startswith(f"{reason['column']} is ")
            if reason["surprise"]:
                changed.append(record | {reason["column"]: reason["expected"]})
                stated.append(risk - reason["surprise"] / np.log(10))
    np.testing.assert_allclose(orders_model.score(changed)["risk"], stated, atol=2e-3)


def test_two_wrong_values_are_both_named(orders_model, usual):
    reasons = reasons_for(orders_model, usual | {"age": 400, "country": "ZZ"})
    assert [reason["column"] for reason in reasons[:2]] == ["age", "country"]
    assert reasons[1]["text"] == "country is a rare or new value; the rest of the record suggests US."


def test_the_pool_of_rare_labels_is_never_expected_and_a_broken_sum_is_told():
    rng = np.random.default_rng(0)
    net, tax = rng.integers(100, 9000, (2, 800))
    shop = np.where(
        rng.random(800) < 0.6, [f"stall {n % 400}" for n in range(800)], rng.choice(["a", "b"], 800)
    )
    frame = pl.DataFrame({"shop": shop, "net": net, "tax": tax, "total": net + tax})
    model = quick_fit(frame[:600], steps=60, valid=frame[600:], types={"shop": "category"})
    wrong = frame[:40].with_columns(pl.col("total") + 7)
    scores = model.score(pl.concat([wrong, frame[:200]]), explain=True)
    assert scores["anomaly"][:40].all()
    assert all("which breaks the rule" in own[0]["text"] for own in scores["reasons"][:40])
    reasons = [reason for own in scores["reasons"].to_list() for reason in own]
    assert {reason["expected"] for reason in reasons if reason["column"] == "shop"} <= {"a", "b"}
    assert not any("<other>" in reason["text"] for reason in reasons)


def test_a_clump_that_the_density_has_learned_is_still_explained():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1500, 6))
    rows[::40, :3] = rng.normal(5, 0.05, (38, 3))
    model = quick_fit(rows[:1200], steps=200, valid=rows[1200:])
    for reasons in model.score_cells(model.parse(rows[:200:40]), explain=True).reasons:
        far = {reason["column"] for reason in reasons if abs(reason["expected"]) < 1 and reason["value"] > 4}
        assert far
        assert far <= {"x0", "x1", "x2"}
