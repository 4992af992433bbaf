"""Which records are flagged."""

import json
from datetime import timedelta
from unittest import mock

import numpy as np
import polars as pl
import pytest
import torch

import densor
from densor.anomaly import Detector, Fold
from densor.examples import PENGUINS
from densor.model import Model
from tests.anomaly.orders import orders, quick_fit


def test_a_score_is_the_same_alone_among_outliers_and_after_storing(orders_model, new_orders):
    records = new_orders[:30]
    outliers = new_orders[30:1029].with_columns(pl.col("amount") * 1e6, pl.col("height").reverse())
    document, tensors = orders_model.dump()
    restored = Model.restore(json.loads(json.dumps(document, allow_nan=False)), tensors, "cpu")
    alone = pl.concat(orders_model.score(record) for record in records.iter_slices(1))
    for other in (orders_model.score(pl.concat([outliers, records]))[999:], restored.score(records)):
        for column in ("log_prob", "risk"):
            np.testing.assert_allclose(other[column], alone[column], rtol=1e-4, atol=1e-3)


def test_values_that_training_never_showed_are_finite_listed_and_flagged(orders_model):
    [score] = orders_model.score([{"country": "ZZ", "age": None}]).to_dicts()
    assert np.isfinite([score["log_prob"], score["risk"]]).all()
    assert score["unseen"] == ["country", "age"]
    assert score["anomaly"]


@pytest.mark.parametrize(
    "change", [{"refunds": 1}, {"country": "ZZ"}, {"age": None}, {"role": "wife"}, {"weight": 68.0}]
)
def test_one_wrong_value_is_enough(orders_model, usual, change):
    assert orders_model.score([usual, usual | change])["anomaly"].to_list() == [False, True]


def test_a_number_off_its_step_adds_risk(orders_model, usual):
    on, off = orders_model.score([usual, usual | {"age": 45.3}])["risk"]
    assert off > on + 1


def test_the_hour_counts_and_the_calendar_does_not(orders_model, usual):
    shifts = [timedelta(), timedelta(weeks=11), timedelta(weeks=520), timedelta(hours=15)]
    *weeks, night = orders_model.score([usual | {"placed": usual["placed"] + s} for s in shifts])["risk"]
    assert weeks == pytest.approx([weeks[0]] * 3, abs=1e-4)
    assert weeks[0] < 1 < night


@pytest.mark.parametrize("column", ["height", "age", "amount"])
@pytest.mark.parametrize("partial", [False, True])
def test_risk_keeps_rising_far_out_even_on_100_rows(small, usual, column, partial):
    train, model = small
    rest = {"country": "US"} if partial else usual
    scores = model.score([rest | {column: value} for value in (2 * train[column].max(), 1e6, 1e12, 1e300)])
    assert np.isfinite(scores.select("log_prob", "risk").to_numpy()).all()
    assert (np.diff(scores["risk"]) > 0).all()
    assert (np.diff(scores["log_prob"]) < 0).all()
    assert scores["anomaly"].all()
    assert (scores["p_value"] > 0).all()


@pytest.fixture(scope="module")
def small():
    train = orders(100, seed=3)
    return train, quick_fit(train, steps=40)


def test_a_cross_fitted_table_flags_no_more_than_chance_allows(small, new_orders):
    # With 100 calibration rows, the share flagged at 0.1 has a standard deviation of 0.03.
    assert 0.02 < small[1].score(new_orders, alpha=0.1)["anomaly"].mean() < 0.18


def test_units_do_not_change_what_is_flagged():
    train, valid, test = (orders(500, seed).select("height", "sex", "weight") for seed in (4, 5, 6))
    test = pl.concat([test, test[:20].with_columns(pl.col("height") + 0.3)])
    flags = []
    for unit in (1, 1000):
        scaled = [frame.with_columns(pl.col("height") * unit) for frame in (train, valid, test)]
        flags.append(quick_fit(scaled[0], steps=60, valid=scaled[1]).score(scaled[2])["anomaly"])
    assert flags[0][500:].all()
    assert flags[0].equals(flags[1])


def test_anomalies_left_in_training_still_rank_near_the_top():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(3, 6))
    rows = rng.normal(size=(2000, 3)) @ mixing + rng.normal(0, 0.1, (2000, 6))
    rows[:20] = rng.normal(0, rows.std(axis=0), (20, 6))
    rows[20:40] = rng.normal(4 * rows.std(axis=0), 0.3, (20, 6))
    ranks = np.argsort(np.argsort(-quick_fit(rows, steps=200).score(rows)["risk"]))
    for scattered_or_clustered in (ranks[:20], ranks[20:40]):
        assert np.median(scattered_or_clustered) < 100


def test_a_clump_left_in_training_does_not_hide_itself_or_new_rows_like_it():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(4000, 8)) @ rng.normal(size=(8, 8))
    is_clump = np.arange(4000) % 33 == 0
    rows[is_clump] = 2.5 * rows.std(axis=0) + rng.normal(0, 0.02, (is_clump.sum(), 8))
    risk = quick_fit(rows[:3000], steps=200).score(rows)["risk"]
    for part in (slice(3000), slice(3000, None)):
        assert risk[part][is_clump[part]].min() > np.quantile(risk[part][~is_clump[part]], 0.99)


def test_an_absurd_value_outranks_rare_records_in_a_small_table():
    penguins = pl.read_csv(PENGUINS, null_values="NA")
    model, whole = densor.fit(penguins, device="cpu"), penguins.drop_nulls()
    light = whole.filter(pl.col("body_mass_g") < 4000)
    rarest = model.score(penguins)["risk"].max()
    for absurd in (
        whole.with_columns(body_mass_g=7000),
        whole.with_columns(flipper_length_mm=250),
        light.with_columns(body_mass_g=6000),
    ):
        scores = model.score(absurd)
        assert scores["anomaly"].mean() > 0.9
        assert (scores["risk"] > rarest).mean() > 0.9


def test_a_calendar_column_plays_no_part():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"size": rng.normal(size=700), "year": np.arange(700) // 100 + 2010, "mass": rng.normal(size=700)}
    )
    model = quick_fit(frame[::2], steps=40, valid=frame[1::2], types={"year": "calendar"})
    odd = {"size": 6.0, "mass": 0.0}
    scores = model.score([odd | {"year": 2012}, odd | {"year": 2050}, odd], explain=True)
    assert scores["risk"].to_list() == pytest.approx([scores["risk"][0]] * 3, abs=1e-3)
    assert [[reason["column"] for reason in own] for own in scores["reasons"].to_list()] == [["size"]] * 3


def test_fitting_leaves_the_callers_generator_alone(orders_model, new_orders):
    cells, before = orders_model.parse(new_orders[:400]), torch.get_rng_state()
    fold = Fold(orders_model.likelihood, cells[:, :300], cells[:, 300:])
    with mock.patch("torch.manual_seed", side_effect=AssertionError("this seeds every CUDA device too")):
        Detector.fit(fold, [fold], seed=0)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_toy_sums_to_one_and_does_not_beat_its_generator():
    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.ones(12)).reshape(3, 4)
    grid = pl.DataFrame({"a": np.repeat(list("xyz"), 4), "b": np.tile(list("pqrs"), 3)})
    model = quick_fit(grid[rng.choice(12, 4000, p=truth.ravel())], steps=150)
    log_prob = model.log_prob(grid).to_numpy()
    assert np.exp(log_prob).sum() == pytest.approx(1, abs=1e-4)
    assert 0 < truth.ravel() @ (np.log(truth.ravel()) - log_prob) < 0.02
