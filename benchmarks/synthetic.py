"""How faithful synthetic rows are, beside mostlyai-engine's, and whether they copy the training rows.

OMP_NUM_THREADS=1 python -m benchmarks.synthetic [TABLE ...]
"""

import sys
import time

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import densor
from benchmarks.common import PEERS, show
from benchmarks.peers import mostly
from benchmarks.tables import split
from densor.evaluation.classifier import separation_auc, tree_features
from densor.evaluation.copying import nearer_training
from densor.tables.columns.base import PRIVACY_FLOOR

TABLES = {
    "adult_train": ("income", ">50K"),
    "shoppers": ("Revenue", True),
    "magic": ("class", "g"),
    "nyc_taxis": ("color", "green"),
    "superstore": ("Category", "Technology"),
    "titanic": ("Survived", 1),
}
"""Each table's column and value for a classifier to predict."""

REGISTRY = PEERS / "densor-models"
SAMPLES = 3
COPYING_ROWS = 4000


def fit(name: str) -> tuple[densor.Model, float]:
    """The default model and its processor seconds. It is kept, so that the speed benchmark need not train."""
    rows, start = split(name)[0], time.process_time()
    model = densor.fit(rows)
    seconds = time.process_time() - start
    densor.save(model, name, REGISTRY, promote=True)
    return model, seconds


def utility(train: pl.DataFrame, test: pl.DataFrame, column: str, value: object) -> float:
    """The AUC on real rows of boosted trees that learned from `train`."""
    rows = pl.concat([train, test], how="vertical_relaxed")
    features, is_category = tree_features(rows.drop(column))
    label = rows[column].eq_missing(value).to_numpy()
    trees = HistGradientBoostingClassifier(categorical_features=is_category, random_state=0)
    trees.fit(features[: train.height], label[: train.height])
    return roc_auc_score(label[train.height :], trees.predict_proba(features[train.height :])[:, 1])


def pooled(rows: pl.DataFrame, train: pl.DataFrame) -> pl.DataFrame:
    """Both tools hide rare labels, which gives their rows away. This hides them in any rows."""
    texts = [name for name, dtype in train.schema.items() if dtype == pl.String]
    common = {name: train.filter(pl.len().over(name) >= PRIVACY_FLOOR)[name].unique() for name in texts}
    return rows.with_columns(
        pl.when(~pl.col(name).is_in(labels.implode())).then(pl.lit("rare")).otherwise(name).alias(name)
        for name, labels in common.items()
    )


def fidelity(name: str) -> list[list[str]]:
    train, held_out = split(name)
    model, seconds = fit(name)
    theirs, their_seconds = mostly.synthetic(name)
    train, held_out = (pl.from_pandas(rows).select(model.table.names) for rows in (train, held_out))
    ours = [model.sample(held_out.height, seed=seed) for seed in range(SAMPLES)]

    def line(tool: str, samples: list[pl.DataFrame], seconds: float) -> list[str]:
        samples = [rows.select(train.columns) for rows in samples]
        figures = [
            [separation_auc(held_out, rows) for rows in samples],
            [separation_auc(pooled(held_out, train), pooled(rows, train)) for rows in samples[:1]],
            [utility(rows, held_out, *TABLES[name]) for rows in samples[:1]],
        ]
        return [name, tool, *(f"{np.mean(values):.3f}" for values in figures), f"{seconds:.0f}"]

    return [
        line("Densor", ours, seconds),
        line("TabularARGN", [pl.from_pandas(theirs)], their_seconds),
        line("real training rows", [train.head(held_out.height)], 0),
    ]


def copying(name: str) -> list[str]:
    trained, other = split(name, share=0.5)
    model = densor.fit(trained)
    drawn = model.sample(COPYING_ROWS, seed=0).select(model.table.names)
    halves = [pl.from_pandas(rows).select(drawn.columns).cast(drawn.schema) for rows in (trained, other)]
    cells = [model.table.parse(rows) for rows in (*halves, drawn)]
    nearer = nearer_training(*cells, model.table, np.random.default_rng(0), comparisons=10**12)
    matches = [
        drawn.join(half, drawn.columns, "semi", nulls_equal=True).height / drawn.height for half in halves
    ]
    return [name, f"{nearer:.1%}", *(f"{share:.2%}" for share in matches)]


def main(names: list[str]) -> None:
    header = ["table", "rows from", "AUC", "AUC, rare labels pooled", "trained on them", "training, CPU s"]
    for name in names:
        show("Telling synthetic rows from held-out ones", header, fidelity(name))
    header = ["table", "nearer the trained half", "equal to a trained row", "equal to another row"]
    show("Copying", header, map(copying, names))


if __name__ == "__main__":
    main(sys.argv[1:] or list(TABLES))
