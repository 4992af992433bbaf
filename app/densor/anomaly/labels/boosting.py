"""Fits the linear model and the trees."""

import math
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from densor.anomaly.rows import Persons
from densor.engine.program import Array
from densor.schemas.layout import Floats, Mask
from densor.tables.columns.base import PRIVACY_FLOOR

INVERSE_PENALTY = 0.1
BY_ANOMALIES = (20, 200, 2000)
"""The next four settings move between their values as the labelled anomalies grow."""
LINEAR_SHARES = (0.5, 0.25, 0.0)
"""The trees start from a share of the linear model's log-odds, which falls as labels let them do more."""
BALANCES = (0.5, 0.5, 0.0)
"""Halfway to balanced, a few labels are heard and not learned by heart. Many need no such help."""
LEARNING_RATES = (0.1, 0.1, 0.2)
THRESHOLDS_TRIED = (1, 1, 12)
"""For each candidate feature."""
TREES, DEPTH = 128, 7
FEWEST_CANDIDATES, MOST_CANDIDATES, ANOMALIES_PER_CANDIDATE = 8, 128, 4
"""Each level takes the best of some random cuts. A long search would learn a few labels by heart, and a short
one wastes many."""
FEWEST_SEARCHED, MOST_SEARCHED = 1000, 2000
"""Cuts are compared on a row for each anomaly, within these limits, drawn by the size of their gradient."""
GRID = 1 / 128
"""Thresholds lie midway between its multiples, so that none is a training value."""
PERSON_BUCKETS = 251
"""Distinct remainders are a lower bound on distinct people, and quick to count."""


class Boosted(NamedTuple):
    """The arguments of `Classifier` that labels decide."""

    weights: Array
    splits: Array
    thresholds: Array
    leaves: Array


def boost(features: Array, is_anomaly: Mask, people: Persons, rng: np.random.Generator) -> Boosted:
    """Newton boosting of the log loss. `features` is (features, rows)."""
    weights, intercept = logistic(features, is_anomaly, INVERSE_PENALTY, _balancing(is_anomaly))
    anomalies = int(is_anomaly.sum())
    share, balance, learning_rate = (
        np.interp(anomalies, BY_ANOMALIES, values) for values in (LINEAR_SHARES, BALANCES, LEARNING_RATES)
    )
    weights = (share * weights).astype(np.float32)
    importance = np.where(is_anomaly, ((~is_anomaly).sum() / anomalies) ** balance, 1)
    log_odds = weights @ features + share * intercept - np.log(importance[is_anomaly][0])
    buckets, trees = people % PERSON_BUCKETS, []
    for _ in range(TREES):
        chance = (1 + np.tanh(log_odds / 2)) / 2
        gradient, curvature = importance * (is_anomaly - chance), importance * chance * (1 - chance)
        splits, thresholds = _cuts(features, gradient, curvature, anomalies, rng)
        leaf = np.zeros(len(people), np.intp)
        for split, threshold in zip(splits, thresholds, strict=True):
            leaf = 2 * leaf + (features[split] > threshold)
        values = (learning_rate * _leaf_values(leaf, gradient, curvature, buckets)).clip(-1, 1)
        log_odds = log_odds + values[leaf]
        trees.append((splits, thresholds, values.astype(np.float32)))
    return Boosted(weights, *map(np.array, zip(*trees, strict=True)))


def logistic(
    features: Array, is_anomaly: Mask, inverse_penalty: float, importance: Floats
) -> tuple[Array, float]:
    """Ridge logistic regression's weights and intercept."""
    # Imported here, since a server that only scores would pay for it in memory.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = LogisticRegression(C=inverse_penalty).fit(features.T, is_anomaly, importance)
    return fitted.coef_[0], float(fitted.intercept_[0])


def _balancing(is_anomaly: Mask) -> Floats:
    share = float(is_anomaly.mean())
    return np.where(is_anomaly, 0.5 / share, 0.5 / (1 - share))


def _cuts(
    features: Array, gradient: Floats, curvature: Floats, anomalies: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """One tree's features and thresholds, level by level."""
    searched = min(max(anomalies, FEWEST_SEARCHED), MOST_SEARCHED)
    count = max(FEWEST_CANDIDATES, int(len(features) ** 0.5), anomalies // ANOMALIES_PER_CANDIDATE)
    count, size = min(count, MOST_CANDIDATES), np.abs(gradient) + 1e-12
    rows = size.cumsum().searchsorted(
        (np.arange(searched) + rng.random()) / searched * size.sum() * (1 - 1e-9)
    )
    rows, repeats = np.unique(rows, return_counts=True)
    stands_for = repeats * size.sum() / searched / size[rows]
    gradients, curvatures = (np.tile(values[rows] * stands_for, count) for values in (gradient, curvature))
    splits = rng.choice(np.flatnonzero(np.ptp(features[:, rows], axis=1) > 1e-3), (DEPTH, count))
    tries = round(np.interp(anomalies, BY_ANOMALIES, THRESHOLDS_TRIED))
    ends = rng.choice(rows, (2, DEPTH, count, tries), p=repeats / searched)
    first, second = features[splits[..., None], ends]
    between = np.sort(first + rng.random(first.shape) * (second - first))
    thresholds = ((np.floor(between / GRID) + 0.5) * GRID).astype(np.float32)
    leaf, values, chosen = np.zeros(len(rows), np.intp), features[:, rows], []
    for level in range(DEPTH):
        is_above = values[splits[level], None] > thresholds[level, :, :, None]
        shape = count, 1 << level, tries + 1
        places = (np.arange(count)[:, None] * shape[1] + leaf) * shape[2] + is_above.sum(1, dtype=np.uint8)
        pull, stiffness = (
            np.bincount(places.ravel(), weights, math.prod(shape)).reshape(shape).cumsum(axis=2)
            for weights in (gradients, curvatures)
        )
        below = pull**2 / (stiffness + 1)
        above = (pull[..., -1:] - pull) ** 2 / (stiffness[..., -1:] - stiffness + 1)
        feature, cut = divmod(int((below + above)[..., :-1].sum(axis=1).argmax()), tries)
        chosen.append((splits[level, feature], thresholds[level, feature, cut]))
        leaf = 2 * leaf + is_above[feature, cut]
    best_splits, best_thresholds = map(np.array, zip(*chosen, strict=True))
    return best_splits, best_thresholds


def _leaf_values(leaf: NDArray[np.intp], gradient: Floats, curvature: Floats, buckets: Persons) -> Floats:
    """Each leaf's Newton step. One with too few people takes that of the nearest node above with enough."""
    pull, stiffness = (np.bincount(leaf, values, 1 << DEPTH) for values in (gradient, curvature))
    has_people = np.zeros((1 << DEPTH, PERSON_BUCKETS), bool)
    has_people[leaf, buckets] = True
    values = np.zeros(1)
    for nodes in 2 ** np.arange(1, DEPTH + 1):
        step = pull.reshape(nodes, -1).sum(axis=1) / (stiffness.reshape(nodes, -1).sum(axis=1) + 1)
        people = has_people.reshape(nodes, -1, PERSON_BUCKETS).any(axis=1).sum(axis=1)
        values = np.where(people >= PRIVACY_FLOOR, step, values.repeat(2))
    return values
