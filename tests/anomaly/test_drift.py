"""What the drift report says of recent records."""

import numpy as np
import polars as pl
import pytest


def count(model, frame):
    cells = model.parse(frame)
    return model.detector.drift.count(cells, model.score_cells(cells).p_value)


def report(model, frame):
    return model.detector.drift.report(count(model, frame))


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
    empty = drift.report(np.zeros(drift.size, np.int64))
    assert (empty.records, empty.drifted) == (0, False)
