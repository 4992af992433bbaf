"""What the drift report says of recent records."""

import numpy as np
import polars as pl
import pytest

import densor
from densor.anomaly.drift.clumping import design_effect
from tests.evaluation.payments import MARKUP, payments

SMALL = {"architecture": {"width": 32, "depth": 1, "trunk": 16}, "schedule": {"steps": 150}}


def count(model, frame):
    cells = model.parse(frame)
    return model.detector.drift.count(cells, model.score_cells(cells).p_value)


def report(model, frame):
    return model.drift_report(count(model, frame))


@pytest.mark.parametrize("rows", [1, 30, 6000])
def test_later_records_of_the_same_sort_have_not_drifted(orders_model, new_orders, rows):
    found = report(orders_model, new_orders[:rows].with_columns(pl.col("placed").dt.offset_by("20w")))
    assert (found.records, found.drifted) == (rows, False)
    assert sum(found.scores.histogram) == pytest.approx(1)


@pytest.mark.parametrize(
    ("change", "shares"),
    [
        (pl.col("amount").mul(1.5).round(2), {}),
        (pl.col("country").replace("DE", "ZZ"), {"unseen": 0.2}),
        (pl.when(pl.col("country") != "US").then("age").alias("age"), {"null": 0.5, "unseen": 0.5}),
        (pl.col("placed").dt.offset_by("3h"), {}),
    ],
)
def test_the_column_that_moved_is_named(orders_model, new_orders, change, shares):
    found = report(orders_model, new_orders.with_columns(change))
    assert found.drifted
    assert [column.name for column in found.columns if column.moved] == [change.meta.output_name()]
    assert {name: getattr(found.columns[0], name) for name in shares} == pytest.approx(shares, abs=0.03)


def test_an_omitted_column_is_reported_as_missing(orders_model, new_orders):
    first = report(orders_model, new_orders.drop("age")).columns[0]
    assert (first.name, first.missing, first.moved) == ("age", 1, True)


@pytest.mark.parametrize(("partial", "whole"), [(2, 0), (20, 0), (2, 500), (300, 5000)])
def test_a_few_partial_records_are_no_drift(orders_model, new_orders, partial, whole):
    counts = count(orders_model, new_orders[:partial].select("amount", "country"))
    if whole:
        counts += count(orders_model, new_orders[-whole:])
    assert not orders_model.drift_report(counts).drifted


def test_a_broken_relation_moves_the_scores_and_no_column(orders_model, new_orders):
    found = report(orders_model, new_orders.with_columns(pl.col("weight").reverse()))
    assert found.scores.moved
    assert found.scores.flagged["0.01"] > 0.5
    assert not any(column.moved for column in found.columns)


def test_counts_add_up_and_none_give_an_empty_report(orders_model, new_orders):
    drift = orders_model.detector.drift
    parts = count(orders_model, new_orders[:100]) + count(orders_model, new_orders[100:300])
    np.testing.assert_array_equal(parts, count(orders_model, new_orders[:300]))
    empty = orders_model.drift_report(np.zeros(drift.size, np.int64))
    assert (empty.records, empty.drifted) == (0, False)


def traffic(rows, first, hours, seed):
    """Quiet nights, whose payments are larger and mostly online."""
    rng = np.random.default_rng(seed)
    at = pl.Series(np.datetime64(first, "ms") + rng.integers(0, hours * 3600, 4 * rows) * 1000)
    is_night = at.dt.hour().to_numpy() < 6
    frame = pl.DataFrame(
        {
            "at": at,
            "year": at.dt.year(),
            "hour": at.dt.hour(),
            "online": rng.random(len(at)) < np.where(is_night, 0.9, 0.3),
            "amount": rng.lognormal(3 + is_night, 0.7).round(2),
        }
    )
    return frame.filter(rng.random(len(at)) < np.where(is_night, 0.3, 1)).head(rows)


def test_a_short_window_is_compared_with_the_same_hours():
    model = densor.fit(traffic(8000, "2024-12-01", 24 * 56, 0), recipe={"schedule": {"steps": 400}})
    for first, hours in ("2026-04-01T14", 1), ("2026-04-05T03", 1), ("2026-04-03T20", 30):
        recent = traffic(1000, first, hours, 1)
        assert not report(model, recent).drifted
        found = report(model, recent.with_columns(pl.col("amount") * 3))
        assert [column.name for column in found.columns if column.moved] == ["amount"]


@pytest.mark.parametrize("shared", [0, 0.5, 1])
def test_the_design_effect_is_that_of_kishs_formula(shared):
    """Each of a person's 8 rows takes the person's own class with this chance."""
    rng, people = np.random.default_rng(0), np.arange(32_000) // 8
    own, other = rng.integers(0, 3, 4000)[people], rng.integers(0, 3, len(people))
    classes = np.where(rng.random(len(people)) < shared, own, other)
    assert design_effect(classes, people) == pytest.approx(1 + 7 * shared**2, rel=0.08)


def purchases(first, people, seed):
    """Each person has a region, a budget and 15 rows. Most products are near the privacy floor."""
    rng, person = np.random.default_rng(seed), np.arange(15 * people) // 15
    return pl.DataFrame(
        {
            "email": [f"user{first + number}@example.com" for number in person],
            "region": rng.choice(list("ABCDEFGH"), people)[person],
            "product": [f"p{number}x" for number in rng.integers(0, 1100, len(person))],
            "price": rng.lognormal(rng.normal(3, 0.7, people)[person], 0.3).round(2),
        }
    )


@pytest.fixture(scope="module")
def shop_model():
    return densor.fit(purchases(0, 400, 0), types={"product": "category"}, recipe=SMALL)


@pytest.mark.parametrize("people", [5, 30, 300])
def test_new_people_with_many_rows_and_rare_labels_are_no_drift(shop_model, people):
    found = [report(shop_model, purchases(1000, people, seed)) for seed in range(1, 11)]
    assert not any(own.drifted for own in found)


@pytest.mark.parametrize(
    "change",
    [pl.col("price").mul(2.5), pl.col("region").replace({"A": "C", "B": "C"}), pl.col("product") + "y"],
)
def test_a_real_change_shows_through_the_clumps(shop_model, change):
    found = report(shop_model, purchases(1000, 300, 1).with_columns(change))
    assert [column.name for column in found.columns if column.moved] == [change.meta.output_name()]


def test_fraud_at_the_trained_rate_or_below_is_no_drift_but_a_wave_is():
    model = densor.fit(payments(6000, 0, 300), label="fraud", ignore=["at"], recipe=SMALL)
    found = [report(model, payments(6000, 1, frauds)).drifted for frauds in (0, 150, 300, 1800)]
    assert found == [False, False, False, True]
    respelt = report(model, payments(6000, 1).with_columns(pl.col(MARKUP) + "."))
    assert [column.name for column in respelt.columns if column.moved] == [MARKUP]
