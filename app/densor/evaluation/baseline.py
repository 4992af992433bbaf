"""The likelihood to beat: every variable on its own, as class frequencies and a histogram."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from densor.queries.likelihood import Likelihood
from densor.schemas.layout import ABSENT, OMITTED, Cells, Encoded, Floats, Layout, Mask
from densor.tables.table import Table

FOLDS = 10

_BIN_COUNTS = (1, 4, 8, 16, 64, 256)
_NARROWEST = 1e-6


def log_probs(parts: Sequence[tuple[Likelihood, Cells]], rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Each row's log-probability by the likelihood that comes with it, and by independent columns.

    For events, both are of a record's values but its time. The model's are given that time and the history.
    """
    table = parts[0][0].table
    judged = _judged(table)
    by_model = []
    for likelihood, cells in parts:
        encoded = table.encode(cells)
        by_column = likelihood.by_column(likelihood.marginal(encoded).value) + encoded.offset
        by_model.append(by_column[judged].sum(axis=0))
    own = np.where(judged[:, None], np.hstack([cells for _, cells in parts]), OMITTED)
    return np.concatenate(by_model), independent_log_prob(table.encode(own), table.layout, rng)


def mean_gain(parts: Sequence[tuple[Likelihood, Cells]], rng: np.random.Generator) -> float:
    return float(np.subtract(*log_probs(parts, rng)).mean())


def _judged(table: Table) -> Mask:
    judged = np.arange(len(table.columns)) < len(table.own_columns)
    if table.events:
        judged[table.events.time] = False
    return judged


def independent_log_prob(encoded: Encoded, layout: Layout, rng: np.random.Generator) -> Floats:
    """Each row's log-probability in the data's units, from histograms of the other rows."""
    total = encoded.offset.sum(axis=0)
    numbers = zip(encoded.centre, encoded.width, encoded.log_measure, strict=True)
    for variable, state in zip(layout, encoded.state, strict=True):
        present = state != ABSENT
        total[present] += _class_log_prob(state[present], variable.classes)
        if variable.number is not None:
            centre, width, log_measure = (row[state == 0].astype(np.float64) for row in next(numbers))
            total[state == 0] += _log_density(centre, width, rng) + log_measure
    return np.asarray(total)


def _class_log_prob(state: NDArray[np.int32], classes: int) -> Floats:
    """Frequencies among the other rows, with half a row added to each class."""
    others = np.bincount(state, minlength=classes)[state] - 1
    return np.asarray(np.log((others + 0.5) / (len(state) - 1 + classes / 2)))


def _log_density(centre: Floats, width: Floats, rng: np.random.Generator) -> Floats:
    """The mean density over each cell, cross-fitted, at the number of bins that scores best."""
    width = np.maximum(width, _NARROWEST)
    low, high = _squash(centre - width / 2), _squash(centre + width / 2)
    points, fold = rng.uniform(low, high), rng.permutation(len(centre)) % FOLDS
    mass = np.empty((len(_BIN_COUNTS), len(centre)))
    for index in range(FOLDS):
        scored, fitted = fold == index, np.sort(points[fold != index])
        for choice, bins in enumerate(_BIN_COUNTS):
            edges, cdf = _histogram(fitted, bins)
            mass[choice, scored] = np.interp(high[scored], edges, cdf) - np.interp(low[scored], edges, cdf)
    log_density = np.log(np.maximum(mass, np.finfo(float).tiny) / width)
    return np.asarray(log_density[log_density.sum(axis=1).argmax()])


def _squash(z: Floats) -> Floats:
    """Onto (0, 1), so that the outer bins have heavy tails."""
    return np.asarray(np.arctan(z) / np.pi + 0.5)


def _histogram(ascending: Floats, bins: int) -> tuple[Floats, Floats]:
    """Edges with equally many points between them, and the share of a new point's chance below each."""
    rows = len(ascending)
    ranks = np.unique(np.linspace(0, rows - 1, bins + 1).round().astype(int)) if rows else np.arange(0)
    return np.r_[0, ascending[ranks], 1], np.r_[0, (ranks + 1) / (rows + 1), 1]
