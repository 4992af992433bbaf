"""Filling blanked cells, beside scikit-learn's IterativeImputer with boosted trees.

python -m benchmarks.impute [TABLE ...]

Both learn from rows with 15% of their cells blanked, and fill as many in other rows. A column's error is the
share of wrong labels, or the mean absolute error over that of its median. A table's is the mean of those.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import densor
from benchmarks.common import interleave, ratio, show
from benchmarks.tables import split

TABLES = ["adult_train", "shoppers", "magic", "auto_claims"]
BLANKED = 0.15


def blanked(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    return rows.convert_dtypes().mask(np.random.default_rng(seed).random(rows.shape) < BLANKED)


class Iterative:
    """A label goes in as its place in the alphabet, and comes back as the nearest place."""

    def __init__(self, rows: pd.DataFrame) -> None:
        is_label = {name: column.dtype.kind not in "iuf" for name, column in rows.items()}
        self.labels = {name: np.unique(rows[name].dropna()) for name in rows if is_label[name]}
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.imputer = IterativeImputer(HistGradientBoostingRegressor(random_state=0)).fit(
                self.matrix(rows)
            )

    def matrix(self, rows: pd.DataFrame) -> np.ndarray:
        codes = {name: rows[name].map({v: i for i, v in enumerate(own)}) for name, own in self.labels.items()}
        return rows.assign(**codes).astype("Float64").to_numpy(float, na_value=np.nan)

    def impute(self, rows: pd.DataFrame) -> pd.DataFrame:
        filled = pd.DataFrame(self.imputer.transform(self.matrix(rows)), columns=rows.columns)
        places = {
            name: filled[name].round().clip(0, len(own) - 1).astype(int) for name, own in self.labels.items()
        }
        return filled.assign(**{name: own[places[name]] for name, own in self.labels.items()})


def errors(filled: pd.DataFrame, truth: pd.DataFrame, is_blanked: pd.DataFrame) -> tuple[float, float, float]:
    """Of all columns, of the labels and of the numbers."""
    labels, numbers = [], []
    for name, column in truth.items():
        found, real = filled[name][is_blanked[name]], column[is_blanked[name]]
        if column.dtype.kind not in "iuf":
            labels.append((found.astype(str) != real.astype(str)).mean())
        elif usual := (real - column.median()).abs().mean():
            numbers.append((found.astype(float).fillna(column.median()) - real).abs().mean() / usual)
    return np.mean(labels + numbers), np.mean(labels), np.mean(numbers)


def compare(name: str) -> list[list[str]]:
    train, truth = split(name)
    train, test = blanked(train, 0), blanked(truth, 1)
    tools = {"Densor": densor.fit(train), "IterativeImputer": Iterative(train)}
    times = interleave(
        {tool: lambda fitted=fitted: fitted.impute(test) for tool, fitted in tools.items()}, rounds=3
    )
    return [
        [
            name,
            tool,
            *(f"{error:.3f}" for error in errors(fitted.impute(test), truth, test.isna() & truth.notna())),
            f"{len(test) / np.median(times[tool]):,.0f}",
            ratio(times["IterativeImputer"], times[tool]),
        ]
        for tool, fitted in tools.items()
    ]


if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        show(
            "Imputing",
            ["table", "tool", "error", "labels", "numbers", "rows a second", "speed"],
            compare(table),
        )
