"""How well `conditional` predicts each column from the others, beside boosted trees trained for that column.

python -m benchmarks.conditionals [TABLE ...]

It also times one such query, and compares log p(A) + log p(B | A) with log p(A, B).
"""

import sys

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import roc_auc_score

import densor
from benchmarks.common import interleave, show
from benchmarks.tables import split
from densor.evaluation.classifier import tree_features

TABLES = ("adult_train", "shoppers", "magic", "auto_claims")
TEST_ROWS, CONSISTENCY_ROWS = 2000, 200
LEAST_PROBABILITY = 1e-4
LEAST_RATIO = 0.25
"""A column that a relation gives has no error at all, which would decide a geometric mean alone."""


def tree_answers(train: pl.DataFrame, test: pl.DataFrame, name: str, is_label: bool) -> np.ndarray:
    """Each test row's predicted median, or the probability of its own label."""
    rows = pl.concat([train, test])
    features, is_category = tree_features(rows.drop(name))
    settings = {"categorical_features": is_category, "random_state": 0}
    if not is_label:
        trees = HistGradientBoostingRegressor(loss="absolute_error", **settings)
        return trees.fit(features[: train.height], train[name]).predict(features[train.height :])
    labels = rows[name].cast(pl.String).fill_null("").to_numpy()
    # Early stopping needs two rows of each label, and keeps the probabilities honest.
    known, counts = np.unique(labels[: train.height], return_counts=True)
    usable = np.isin(labels[: train.height], known[counts > 1])
    trees = HistGradientBoostingClassifier(early_stopping=True, **settings)
    trees.fit(features[: train.height][usable], labels[: train.height][usable])
    is_own = labels[train.height :, None] == trees.classes_
    return (trees.predict_proba(features[train.height :]) * is_own).sum(1)


def error(answers: np.ndarray, truth: pl.Series, is_label: bool) -> float:
    return float(
        (-np.log(answers.clip(LEAST_PROBABILITY)) if is_label else abs(answers - truth.to_numpy())).mean()
    )


def ratios(
    model: densor.Model, train: pl.DataFrame, test: pl.DataFrame, trees=tree_answers
) -> dict[str, float]:
    found = {}
    for column in model.table.columns:
        name, is_label = column.name, not column.ordered
        if train[name].n_unique() > 1:
            answer = model.conditional(test, targets=[name], quantiles=[0.5])
            ours = np.exp(answer["log_prob"].to_numpy()) if is_label else answer[f"{name}.q0.5"].to_numpy()
            theirs = trees(train, test, name, is_label)
            found[name] = (error(ours, test[name], is_label) + 1e-3) / (
                error(theirs, test[name], is_label) + 1e-3
            )
    return found


def gaps(model: densor.Model, test: pl.DataFrame) -> np.ndarray:
    """For each row, with A a random half of the columns."""
    rng, found = np.random.default_rng(0), []
    for record in test.head(CONSISTENCY_ROWS).select(model.table.names).to_dicts():
        names = rng.permutation(list(record)).tolist()
        first = {name: record[name] for name in names[: len(names) // 2]}
        rest = model.conditional(record, targets=names[len(names) // 2 :], quantiles=[])["log_prob"][0]
        found.append(model.log_prob(first)[0] + rest - model.log_prob(record)[0])
    return abs(np.array(found))


def measure(name: str) -> list[str]:
    train, test = (pl.from_pandas(rows) for rows in split(name))
    model, test = densor.fit(train), test.head(TEST_ROWS)
    found = ratios(model, train.select(model.table.names), test.select(model.table.names))
    worst, record = max(found, key=found.get), test.row(0, named=True)
    calls = {column: lambda column=column: model.conditional(record, targets=[column]) for column in found}
    seconds = [np.median(times) for times in interleave(calls, rounds=3, seconds=0.02).values()]
    if "fraud_reported" in found:
        truth, ours = test["fraud_reported"] == "YES", model.conditional(test, targets=["fraud_reported"])
        theirs = tree_answers(train, test.with_columns(fraud_reported=pl.lit("YES")), "fraud_reported", True)
        scores = [roc_auc_score(truth, answers) for answers in (ours["fraud_reported=YES"], theirs)]
        print("fraud_reported: AUC {:.3f}, trees {:.3f}".format(*scores))
    return [
        name,
        f"{np.exp(np.log(np.clip(list(found.values()), LEAST_RATIO, None)).mean()):.2f}",
        f"{found[worst]:.2f} ({worst})",
        f"{np.median(seconds) * 1e3:.1f} / {max(seconds) * 1e3:.1f}",
        f"{np.median(gaps(model, test)):.2f}",
    ]


if __name__ == "__main__":
    header = [
        "table",
        "error over trees', geometric mean",
        "worst",
        "ms a query, median / worst",
        "median gap, nats",
    ]
    show("Each column from the others", header, map(measure, sys.argv[1:] or TABLES))
