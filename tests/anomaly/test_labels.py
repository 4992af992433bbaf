"""What labelled anomalies add."""

import json

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.metrics import average_precision_score

from densor.anomaly.labels.boosting import DEPTH, boost
from densor.anomaly.labels.classifier import Classifier
from densor.anomaly.labels.probability import probability_curve
from densor.model import Model
from densor.schemas.errors import InputError
from tests.anomaly.orders import orders, quick_fit


def with_fraud(rows, seed, frauds):
    """A fraud is a young German's order, which without labels is nothing special."""
    frame, is_fraud = orders(rows, seed), pl.int_range(rows) < frauds
    age = pl.Series(np.random.default_rng(seed).normal(24, 2, rows).round().astype(int))
    return frame.with_columns(
        age=pl.when(is_fraud).then(age).otherwise("age"),
        country=pl.when(is_fraud).then(pl.lit("DE")).otherwise("country"),
        fraud=is_fraud,
    )


@pytest.fixture(scope="module")
def model():
    return quick_fit(
        with_fraud(4000, 0, frauds=120), steps=300, label="fraud", valid=with_fraud(3000, 1, frauds=0)
    )


@pytest.fixture(scope="module")
def later():
    frame = with_fraud(6000, 2, frauds=180)
    return frame.drop("fraud"), frame["fraud"].to_numpy()


def test_labels_find_what_is_not_unusual_and_p_values_keep_their_meaning(model, orders_model, later):
    records, is_fraud = later
    scores = model.score(records, alpha=0.05)
    assert "fraud" not in model.table.names
    assert average_precision_score(is_fraud, scores["risk"]) > 0.6
    assert average_precision_score(is_fraud, orders_model.score(records)["risk"]) < 0.2
    assert scores["anomaly"].filter(~is_fraud).mean() == pytest.approx(0.05, abs=0.015)
    partial = model.score(records.filter(~is_fraud).drop("height", "placed"), alpha=0.05)
    assert partial["anomaly"].mean() == pytest.approx(0.05, abs=0.02)


def test_probability_is_the_share_that_would_be_labelled(model, orders_model, later):
    records, is_fraud = later
    probability = model.score(records)["probability"].to_numpy()
    assert probability.mean() == pytest.approx(0.03, abs=0.006)
    assert is_fraud[probability > 0.3].mean() == pytest.approx(probability[probability > 0.3].mean(), abs=0.1)
    assert "probability" not in orders_model.score(records[:1]).columns


@pytest.mark.parametrize("change", [{"weight": 40.0}, {"amount": 1e7}, {"country": "ZZ"}, {"refunds": 3}])
def test_kinds_that_no_label_showed_are_still_caught(model, usual, change):
    assert model.score([usual, usual | change])["anomaly"].to_list() == [False, True]


def test_they_are_caught_in_a_partial_record_too(model):
    records = [{"height": 1.76, "weight": weight} for weight in (76.0, 66.0)]
    assert model.score(records)["anomaly"].to_list() == [False, True]


def test_the_reasons_name_what_the_labels_taught(model, usual):
    [score] = model.score([usual | {"age": 23, "country": "DE"}], explain=True).to_dicts()
    assert score["anomaly"]
    assert {reason["column"] for reason in score["reasons"][:2]} == {"age", "country"}


def test_a_stored_model_gives_the_same_alone_and_in_bulk(model, later):
    document, tensors = model.dump()
    restored = Model.restore(json.loads(json.dumps(document, allow_nan=False)), tensors, "cpu")
    records = later[0][170:200]
    alone, bulk = pl.concat(restored.score(record) for record in records.iter_slices(1)), model.score(records)
    for column in ("risk", "probability"):
        np.testing.assert_allclose(alone[column], bulk[column], atol=2e-3)


def test_three_labels_help_a_small_table_and_two_are_refused(later):
    def few(frauds):
        return with_fraud(300, 3, frauds).select("age", "country", "height", "fraud")

    records, is_fraud = later
    scores = quick_fit(few(3), steps=30, label="fraud").score(
        records.select("age", "country", "height"), alpha=0.1
    )
    assert average_precision_score(is_fraud, scores["risk"]) > 0.4
    assert 0.04 < scores["anomaly"].filter(~is_fraud).mean() < 0.16
    with pytest.raises(InputError, match="at least 3 labelled anomalies, got 2"):
        quick_fit(few(2), steps=5, label="fraud")


@pytest.fixture(scope="module")
def trees():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3, 600)).round(1).astype(np.float32)
    people = features[0].argsort().argsort() // 6
    return features, people, boost(features, (features[0] > 1) & (features[1] > 0), people, rng)


def leaves_of(features, boosted):
    answers = features[boosted.splits] > boosted.thresholds[:, :, None]
    return (answers * 2 ** np.arange(DEPTH)[::-1, None]).sum(axis=1)


def test_no_threshold_is_a_training_value_and_no_leaf_speaks_of_few_people(trees):
    features, people, boosted = trees
    assert not np.isin(boosted.thresholds, features).any()
    for leaf, values in zip(leaves_of(features, boosted), boosted.leaves, strict=True):
        for own in np.unique(leaf):
            # Its value is that of a node with enough people, or nothing.
            if len(set(people[leaf == own])) < 5 and values[own]:
                assert (values == values[own]).sum() > 1 or len(set(people[leaf >> 1 == own >> 1])) >= 5


def test_the_tensors_give_what_walking_the_trees_gives(trees):
    features, _, boosted = trees
    nothing = torch.empty(0, 600)
    classifier = Classifier(torch.empty(2, 0), torch.empty(2, 0, 1), *map(torch.tensor, boosted))
    walked = np.take_along_axis(boosted.leaves, leaves_of(features, boosted), axis=1).sum(axis=0)
    [found] = classifier(nothing, nothing, torch.tensor(features), nothing)
    np.testing.assert_allclose(found, boosted.weights @ features + walked, atol=1e-4)


def test_the_probability_curve_follows_bayes_rule():
    rng, rate = np.random.default_rng(0), 0.02
    curve = probability_curve(rng.exponential(1 / np.log(10), 50_000), rng.exponential(2, 3000), rate)
    risk = np.linspace(0.2, 3, 20)
    anomalous, normal = rate * np.exp(-risk / 2) / 2, (1 - rate) * np.log(10) * 10**-risk
    np.testing.assert_allclose(curve(risk), anomalous / (anomalous + normal), atol=0.03)
