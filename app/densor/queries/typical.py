"""The value to expect in a column: its likeliest label or its median."""

import numpy as np

from densor.queries.conditional import without
from densor.queries.knots import Knots
from densor.queries.likelihood import Likelihood
from densor.queries.marginals import DRAWS, SCORE_DRAWS, blocks
from densor.queries.posterior import Posterior
from densor.queries.trunk import OnePass
from densor.schemas.layout import NULL, OMITTED, Cells, Floats
from densor.tables.columns.base import Column, PlainColumn
from densor.tables.columns.labels import Labels
from densor.tables.columns.number import Number

_WORTH_A_CHANGE = 0.7
"""In nats. A time keeps its weekday, or its hour, unless another is twice as likely."""


def typical_values(likelihood: Likelihood, cells: Cells, index: int, quick: bool = False) -> Floats:
    """For each row, given its other cells. It is never the pool of rare labels, unless there is no other."""
    table = likelihood.table
    column, cells = table.columns[index], table.without_outcomes(cells)
    if likelihood.density.network.prefix_only:
        cells = np.where(np.arange(len(cells))[:, None] < index, cells, OMITTED)
    if quick and likelihood.any_order and isinstance(column, PlainColumn):
        trunk = OnePass(likelihood, without(cells, [index]), np.array(index))
        return trunk.typical(index, np.arange(cells.shape[1]))
    followers = [other for other, follower in enumerate(table.columns) if follower.anchor == index]
    is_alone = np.isfinite(column.ordinary(cells[index])) & ~np.isfinite(cells[followers]).any(axis=0)
    in_week = is_alone & (len(column.shifts) > 0)
    expected = np.empty(cells.shape[1])
    for rows in blocks(np.flatnonzero(in_week), (len(column.shifts) + 1) * len(cells)):
        expected[rows] = _likeliest_in_week(likelihood, cells[:, rows], index)
    rest = np.flatnonzero(~in_week)
    posterior = Posterior(likelihood, without(cells[:, rest], [index]), SCORE_DRAWS if quick else DRAWS)
    for _, rows, knots in posterior.beliefs([index], {}):
        expected[rest[rows]] = typical(column, knots)
    return expected


def typical(column: Column, knots: Knots, empty: bool = True) -> Floats:
    """An `empty` cell where that is likelier than the value."""
    if isinstance(column, Labels):
        kept = knots.at[: len(column.labels) or 1]
        return np.where(knots.null * empty > kept.max(0), NULL, kept.argmax(0))
    [median] = knots.quantiles(np.array([0.5]), column if isinstance(column, Number) else None)
    return np.where(knots.null * empty > 0.5, NULL, median)


def _likeliest_in_week(likelihood: Likelihood, cells: Cells, index: int) -> Floats:
    """A median over the training period would tell nothing about a record that comes after it."""
    shifts = likelihood.table.columns[index].shifts
    candidates = cells.repeat(len(shifts), axis=1)
    candidates[index] += np.tile(shifts, cells.shape[1])
    encoded = likelihood.table.encode(candidates)
    [terms] = likelihood.programs.terms(*encoded.inputs)
    log_prob = (terms * ~likelihood.calendar).sum(axis=0).reshape(-1, len(shifts))
    state = encoded.state.reshape(len(terms), -1, len(shifts))
    changes = (state != state[..., shifts == 0]).sum(axis=0)
    return np.asarray(cells[index] + shifts[(log_prob - _WORTH_A_CHANGE * changes).argmax(axis=1)])
