"""What the drift report says of recent records."""

import numpy as np
import polars as pl
import pytest

import densor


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
