"""What is counted of each record."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from densor.anomaly.bins import Bins
from densor.anomaly.bins import Counts as Counts
from densor.anomaly.rows import Fold
from densor.schemas.layout import OMITTED, Cells, Encoded, Floats, Mask
from densor.tables.table import Table
from densor.tables.text.dates import DAY

ALPHAS = (0.001, 0.01, 0.05)
P_VALUE_EDGES = np.array([*ALPHAS, *np.arange(1, 10) / 10])
RARE_SHARE = 0.01
DAYS, CYCLES = 64, 6
"""Records are counted by their day, modulo 64. It takes six days or weeks to show the usual hours or
weekdays."""

Tallies = NDArray[Any]


def marks_of(cells: Cells, encoded: Encoded) -> tuple[Mask, Mask, Mask]:
    """The omitted, empty and unseen cells."""
    return cells == OMITTED, np.isnan(cells), encoded.unseen


class DriftCounter:
    """Turns records into one array of counts. The arrays of different batches add up."""

    def __init__(self, table: Table) -> None:
        self.table, self.bins = table, Bins(table.layout)
        self.times = [index for index, column in enumerate(table.columns) if column.cycles]
        self.edges = np.cumsum([len(P_VALUE_EDGES) + 1, 3 * len(table.names), self.bins.size])
        self.size = int(self.edges[-1]) + DAYS * len(self.times)

    def count(self, cells: Cells, p_value: Floats) -> Counts:
        encoded = self.table.encode(cells)
        scores = np.bincount(P_VALUE_EDGES.searchsorted(p_value), minlength=len(P_VALUE_EDGES) + 1)
        marks = [marked.sum(axis=1) for marked in marks_of(cells, encoded)]
        days = [times[np.isfinite(times)] // DAY % DAYS for times in cells[self.times]]
        by_day = [np.bincount(day.astype(np.intp), minlength=DAYS) for day in days]
        return np.concatenate([scores, *marks, self.bins.count(encoded), *by_day])

    def baseline(self, final: Fold, held_out_p_value: Floats) -> Counts:
        """Only p-values need held-out rows. Values are counted on the training rows, which are more.

        Held-out events are the latest, and so the most like those to come, if they show the usual week.
        """
        times = final.held_out[self.table.events.time] if self.table.events else np.empty(0)
        shows_week = len(np.unique(times[np.isfinite(times)] // (7 * DAY))) > CYCLES
        return self.count(final.held_out if shows_week else final.train, held_out_p_value)

    def split(self, counts: Tallies) -> tuple[Tallies, Tallies, Tallies]:
        """Counts of p-values, of omitted, empty and unseen cells by column, and of the variables' bins."""
        scores, marks, values, _ = np.split(counts, self.edges)
        return scores, marks.reshape(3, -1), values

    def records(self, counts: Tallies) -> float:
        """Those whose values were counted. A baseline has fewer p-values."""
        return float(self.split(counts)[2][: self.bins.edges[1]].sum())

    def marked(self, counts: Tallies, column: int) -> Tallies:
        """For omitted, empty and unseen, the records that have the mark and those that could but do not."""
        records, own = self.records(counts), self.split(counts)[1][:, column]
        return np.column_stack([own, np.maximum(records - own - [0, own[0], own[0]], 0)])

    def watched(self, column: int) -> list[int]:
        """Its variables. What moves with the calendar is always new, and a summary grows with its history."""
        variables = () if self.table.columns[column].summary else self.table.variables_of(column)
        return [variable for variable in variables if not self.table.layout[variable].calendar]

    def classes(self, variable: int, usual: Tallies) -> NDArray[np.intp]:
        """For a variable's bins, the class that each is tested in. The rare ones share class 0.

        So do pooled labels, since a label near the privacy floor may be either.
        """
        is_rare, own = usual < RARE_SHARE * usual.sum(), self.table.layout[variable]
        if self.table.columns[own.column].unseen_share:
            is_rare[own.valued] = True
        return np.where(is_rare, 0, np.cumsum(~is_rare))
