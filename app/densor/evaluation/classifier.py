"""The classifier test: how well can boosted trees tell synthetic rows from real ones?"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import BaseCrossValidator, PredefinedSplit, StratifiedKFold, cross_val_score

from densor.evaluation.figures import Figure
from densor.tables.stand_ins.base import Indices

FOLDS = 3

_MAX_LABELS = 254


def separation(real: pl.DataFrame, synthetic: pl.DataFrame, people: Sequence[Indices], seed: int) -> Figure:
    """`people` numbers the person of each real row, and of each synthetic one.

    The variance is Hanley and McNeil's (1982), doubled because every row also trains the other folds.
    """
    groups = [_groups(side) for side in people]
    rng = np.random.default_rng(seed)
    folds = np.concatenate([rng.permutation(side.max() + 1)[side] % FOLDS for side in groups])
    auc, size = (
        _auc(real, synthetic, PredefinedSplit(folds), seed),
        min(int(side.max()) + 1 for side in groups),
    )
    pairs = auc / (2 - auc) + 2 * auc**2 / (1 + auc) - 2 * auc**2
    return Figure.around(auc, (2 * (auc * (1 - auc) + (size - 1) * pairs)) ** 0.5 / size, 0, 1)


def _groups(people: Indices) -> Indices:
    """A person's rows share a fold, or the trees would only need to recognise people."""
    distinct, groups = np.unique(people, return_inverse=True)
    return groups if len(distinct) >= FOLDS else np.arange(len(people))


def separation_auc(real: pl.DataFrame, synthetic: pl.DataFrame, seed: int = 0) -> float:
    """Cross-validated AUC over the columns of `real`: 0.5 if the two cannot be told apart, 1 if always.

    Both frames need their values parsed. Text and booleans count as categories.
    """
    return _auc(real, synthetic, StratifiedKFold(FOLDS, shuffle=True, random_state=seed), seed)


def _auc(real: pl.DataFrame, synthetic: pl.DataFrame, folds: BaseCrossValidator, seed: int) -> float:
    rows = pl.concat([real, synthetic.select(real.columns)], how="vertical_relaxed")
    features, is_category = tree_features(rows)
    is_synthetic = np.arange(rows.height) >= real.height
    trees = HistGradientBoostingClassifier(categorical_features=is_category, random_state=seed)
    return float(cross_val_score(trees, features, is_synthetic, cv=folds, scoring="roc_auc").mean())


def tree_features(rows: pl.DataFrame) -> tuple[NDArray[np.float64], list[bool]]:
    """A matrix for boosted trees, and which of its columns are categories."""
    features = [feature for column in rows for feature in _features(column)]
    matrix = np.stack([values.cast(pl.Float64).to_numpy() for values, _ in features], axis=1)
    return matrix, [is_category for _, is_category in features]


def _features(column: pl.Series) -> list[tuple[pl.Series, bool]]:
    if column.null_count() == len(column):
        return [(column.is_null(), False)]
    if column.dtype.is_numeric():
        return [(column, False)]
    if column.dtype.is_temporal():
        return [(part, False) for part in _calendar_parts(column)]
    return [(_codes(column.cast(pl.String)), True)]


def _calendar_parts(column: pl.Series) -> list[pl.Series]:
    """Trees cannot find a weekday or an hour in a count of seconds, so they get them ready-made."""
    parts = [column.to_physical()]
    if column.dtype in (pl.Date, pl.Datetime):
        parts.append(column.dt.weekday())
    if column.dtype == pl.Datetime:
        parts.append(column.dt.time().to_physical())
    return parts


def _codes(labels: pl.Series) -> pl.Series:
    """The trees take 255 categories at most, so the rarest share a code."""
    counts = labels.alias("label").drop_nulls().value_counts()
    common = counts.sort("count", "label", descending=True)["label"].head(_MAX_LABELS)
    codes = {label: code for code, label in enumerate(common)} | {None: None}
    return labels.replace_strict(codes, default=_MAX_LABELS, return_dtype=pl.Int32)
