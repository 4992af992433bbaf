"""The signals that the engine works out."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from densor.anomaly.rows import Persons, persons
from densor.anomaly.signals.histograms import Histograms
from densor.anomaly.signals.points import BOUND, Points
from densor.anomaly.signals.prototypes import SMALLEST_VARIANCE, Nearest, Prototypes, Residuals, ordinary_rows
from densor.density.numerics import log_sum
from densor.schemas.layout import NULL, Cells, Layout
from densor.tables.table import Table

MOST_GROUPED_ROWS = 32_768
FEWEST_NUMBERS = 6
"""With fewer, distance finds nothing new, and lets every large amount compete with real evidence."""


class Signals(nn.Module):
    """Each signal catches something that the others miss.

    Mismatch: some value does not fit the rest of its record.
    Extremity: the values are far out or rare, each in its own column.
    Isolation: no group of ordinary training rows looks like this record.
    Distance: its numbers are far from every group, even from one whose rows lie far apart.
    """

    def __init__(
        self,
        histograms: Histograms,
        points: Points,
        prototypes: Prototypes,
        nearest: Nearest | None,
        residuals: Residuals | None = None,
    ) -> None:
        super().__init__()
        self.histograms, self.points, self.prototypes = histograms, points, prototypes
        self.nearest, self.residuals = nearest, residuals
        self.names = ("mismatch", "extremity", "isolation", *(["distance"] if nearest or residuals else []))

    @classmethod
    def fit(cls, table: Table, cells: Cells, people: Persons | None) -> "Signals":
        """The rows must be in random order."""
        encoded, empty = table.encode(cells), table.encode(np.full((len(cells), 1), NULL)).state
        state, centre = (
            torch.tensor(array[:, :MOST_GROUPED_ROWS]) for array in (encoded.state, encoded.centre)
        )
        cyclic = {table.variables_of(i)[part] for i, c in enumerate(table.columns) for part in c.cycles}
        points = Points.fit(table.layout, state, centre, torch.tensor(empty), cyclic)
        people = persons(people, state.shape[1])
        bounded, present = points(state, centre)
        kept = ordinary_rows(points.unbounded(state, centre) * present, points.classes[0], people)
        prototypes = Prototypes.fit((bounded * present)[:, kept], people[kept])
        # Summaries of history come last, and are left out: a busy customer is far from others, and no worse.
        own = [
            table.layout[v] for column in range(len(table.own_columns)) for v in table.variables_of(column)
        ]
        numbers = sum(1 for variable in own if variable.number and not variable.calendar)
        nearest = Nearest(prototypes.means[:numbers].clone()) if numbers >= FEWEST_NUMBERS else None
        return cls(Histograms.fit(table.layout, encoded), points, prototypes, nearest)

    @classmethod
    def restore(cls, layout: Layout, parts: Mapping[str, Mapping[str, Tensor]]) -> "Signals":
        return cls(
            Histograms(layout, **parts["histograms"]),
            Points(layout, **parts["points"]),
            Prototypes(**parts["prototypes"]),
            Nearest(**parts["nearest"]) if "nearest" in parts else None,
            Residuals(**parts["residuals"]) if "residuals" in parts else None,
        )

    def label_cost(self) -> float:
        """About how much one changed label adds to the square of isolation; 0 if there are no labels."""
        variances = self.prototypes.variances[len(self.points.number_rows) :]
        return BOUND**2 / variances.median().item() if len(variances) else 0.0

    def forward(
        self,
        state: Tensor,
        centre: Tensor,
        width: Tensor,
        log_measure: Tensor,
        follows: Tensor,
        terms: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The signals in the order of `names`, the points, and each variable's mismatch."""
        mismatch, extremity = self.histograms(state, centre, width, log_measure, follows, terms)
        points, present = self.points(state, centre)
        costs, least = self.prototypes(filled := points * present, present)
        squares = [least]
        if self.nearest:
            squares.append(self.nearest(filled, present))
        if self.residuals:
            squares.append(self.residuals(points, present, self.prototypes.means, costs, least))
        distances = (torch.cat(squares, dim=1) + SMALLEST_VARIANCE).sqrt().t()
        return (
            torch.cat([log_sum(mismatch)[None], extremity.sum(0, keepdim=True), distances]),
            points,
            mismatch,
        )
