"""The few cells of each record that are worth changing."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from densor.anomaly.scorer import Scorer
from densor.engine.program import Array
from densor.schemas.layout import OMITTED, Cells, Encoded, Floats, Mask

MOST_SCREENED = 24
"""Each costs a pass of the network, with that column omitted."""
SMALLEST_SHARE = 1 / 8
"""Of the weight of the record's first suspect."""
MISFIT = 3.0
"""In nats: a value that is twenty times likelier as a stray one is a suspect in its own right."""
RARE = math.log(8)
"""In nats: a value is rare if under an eighth of its column is in its class, or as far out on its side."""


class Suspects(NamedTuple):
    """One cell each, row by row, and the weightiest of a row first."""

    columns: Array
    rows: Array
    misfits: Mask
    are_rare: Mask

    def take(self, chosen: Array) -> "Suspects":
        return Suspects._make(array[chosen] for array in self)

    def changed(self, cells: Cells, values: Floats | float) -> Cells:
        """A copy of its record for each, with that one cell changed."""
        changed = cells[:, self.rows]
        changed[self.columns, np.arange(len(self.rows))] = values
        return changed

    def places(self) -> Array:
        """Each one's place among those of its row."""
        return np.arange(len(self.rows)) - self.rows.searchsorted(self.rows)


def find_suspects(
    scorer: Scorer,
    severity: Callable[[Cells], Floats],
    cells: Cells,
    encoded: Encoded,
    terms: Floats,
    most: Array,
) -> Suspects:
    """Up to `most` for each row: the columns whose omission lowers `severity` most, and those that misfit.

    A network with one order cannot omit a column cheaply, so there the values speak for themselves.
    """
    misfit, extremity = _by_column(scorer, encoded, terms)
    is_judged = (cells != OMITTED) & scorer.likelihood.table.counted
    misfits, weight = misfit >= MISFIT, np.where(is_judged, misfit + extremity, -np.inf)
    marks = misfits, extremity >= RARE
    if scorer.likelihood.any_order:
        screened = _highest(weight, is_judged, marks, MOST_SCREENED)
        severities = severity(np.hstack([cells, screened.changed(cells, OMITTED)]))
        weight[:] = -np.inf
        weight[screened.columns, screened.rows] = severities[screened.rows] - severities[cells.shape[1] :]
    weight /= np.maximum(weight.max(axis=0), 1e-9)
    # Of two wrong values, omitting the lesser changes nothing.
    weight = np.maximum(weight, misfits * misfit / misfit.max(axis=0, initial=MISFIT) / 2)
    suspects = _highest(weight, is_judged & (misfits | (weight >= SMALLEST_SHARE)), marks, most.max())
    return suspects.take(suspects.places() < most[suspects.rows])


def _by_column(scorer: Scorer, encoded: Encoded, terms: Floats) -> tuple[Floats, Floats]:
    """How badly each value fits, and how far out it lies. A broken relation falls on its inputs too."""
    likelihood, table = scorer.likelihood, scorer.likelihood.table
    mismatch, extremity = scorer.by_variable(encoded, terms)
    misfit = likelihood.by_column(np.maximum(mismatch, 0, dtype=float)) + table.novelty(encoded)
    for index in np.flatnonzero(encoded.broken.any(axis=1)):
        result, inputs = table.facts[index].result, list(table.facts[index].inputs)
        misfit[inputs] = np.maximum(misfit[inputs], misfit[result] * encoded.broken[index] / 2)
    return misfit, likelihood.by_column(extremity.astype(float))


def _highest(weights: Floats, allowed: Mask, marks: tuple[Mask, Mask], count: int) -> Suspects:
    ranked = np.argsort(np.where(allowed, -weights, np.inf), axis=0, kind="stable")[:count].T
    rows, places = allowed[ranked, np.arange(len(ranked))[:, None]].nonzero()
    columns = ranked[rows, places]
    return Suspects(columns, rows, *(mask[columns, rows] for mask in marks))
