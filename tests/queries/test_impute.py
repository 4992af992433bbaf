"""Empty cells, filled."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import densor

CITIES = {"Lyon": "FR", "Nice": "FR", "Bonn": "DE", "Kiel": "DE", "Bari": "IT"}


def orders(rows, seed):
    rng = np.random.default_rng(seed)
    city, size = rng.choice(list(CITIES), rows), rng.normal(size=rows)
    net, fee = np.round(200 + 30 * size + rng.normal(0, 10, rows), 2), rng.integers(1, 2000, rows) / 100
    placed = np.datetime64("2024-01-01") + rng.integers(300, size=rows)
    columns = {"city": city, "country": [CITIES[name] for name in city], "size": size.round(2), "net": net}
    columns |= {"fee": fee, "total": (net + fee).round(2), "placed": placed}
    return pl.DataFrame(columns | {"shipped": placed + rng.integers(1, 6, rows)})


def blanked(frame, share, seed=0):
    rng = np.random.default_rng(seed)
    return frame.select(
        pl.when(pl.Series(rng.random(frame.height) > share)).then(name) for name in frame.columns
    )


@pytest.fixture(scope="module")
def model():
    return densor.fit(orders(4000, 0), recipe={"schedule": {"steps": 1000}})


@pytest.mark.parametrize("seed", [None, 3])
def test_only_empty_cells_change_and_a_rows_values_agree(model, seed):
    holed = blanked(orders(300, 1), 0.3)
    filled = model.impute(holed, seed=seed)
    assert filled.schema == holed.schema and not sum(filled.null_count().row(0))
    assert_frame_equal(filled.select(pl.when(holed[n].is_not_null()).then(n) for n in holed.columns), holed)
    assert (filled["city"].replace(CITIES) == filled["country"]).mean() > 0.99
    assert ((filled["net"] + filled["fee"] - filled["total"]).abs() < 0.006).mean() > 0.97
    assert (filled["shipped"] > filled["placed"]).mean() > 0.97


def test_values_are_the_generators_median_and_draws_have_its_spread(model):
    rows = orders(600, 2)
    holed = rows.with_columns(net=pl.lit(None, pl.Float64), total=pl.lit(None, pl.Float64))
    middle = 200 + 30 * rows["size"]
    assert (model.impute(holed)["net"] - middle).abs().mean() < 2.5
    drawn = model.impute(holed, seed=1)["net"] - middle
    assert abs(drawn.mean()) < 2 and 8.5 < drawn.std() < 12


def test_a_draw_depends_on_the_seed_and_the_row_alone(model):
    cells = model.parse(blanked(orders(60, 3), 0.3))
    whole = model.impute_cells(cells, 5)
    np.testing.assert_allclose(model.impute_cells(cells[:, 20:], 5, first_row=20), whole[:, 20:], atol=0.011)
    assert (model.impute_cells(cells, 6) != whole).any()


def test_text_is_filled_in_the_files_own_spelling(model):
    rows = blanked(orders(80, 4), 0.2)
    dates, numbers = (
        pl.col(pl.Date).dt.to_string("%d.%m.%Y"),
        pl.col(pl.Float64).cast(pl.String).str.replace(r"\.", ","),
    )
    assert_frame_equal(
        model.impute(rows.with_columns(dates, numbers)), model.impute(rows).with_columns(dates, numbers)
    )


def test_pandas_keeps_its_index_types_and_other_columns(model):
    rows = blanked(orders(30, 5), 0.2).to_pandas().astype({"city": "category"}).set_axis(range(60, 0, -2))
    rows["note"] = [{"seen": n} for n in range(30)]
    filled = model.impute(rows)
    assert not filled.isna().any().any() and list(map(str, filled.dtypes)) == list(map(str, rows.dtypes))
    pd.testing.assert_frame_equal(filled.mask(rows.isna()), rows, check_categorical=False)


def test_a_record_keeps_its_keys(model):
    assert model.impute({"City": "Bonn", "COUNTRY": None}) == {"City": "Bonn", "COUNTRY": "DE"}


@pytest.mark.parametrize(
    "travel", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_copy_of_a_model_gives_the_same_answers(model, travel):
    rows = blanked(orders(20, 6), 0.1)
    assert_frame_equal(travel(model).score(rows), model.score(rows))
