"""How much less a count tells when one person gives several of its rows."""

from collections.abc import Callable, Iterator
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel

from densor.anomaly.drift.counter import DriftCounter, marks_of
from densor.anomaly.rows import Fold, Persons
from densor.schemas.layout import Cells, Floats
from densor.tables.stand_ins.base import Indices
from densor.tables.text.dates import DAY

MEASURED_ROWS, FEWEST_MEASURED_PEOPLE = 10_000, 200
"""Fewer people overstate a design effect by more than half."""
SCORES = -1
"""Their place after the columns."""


class Clumping(BaseModel):
    """Design effects: how many rows are worth one independent row. With none, every row is."""

    rows: int = 0
    effects: list[tuple[float, float]] = []
    """For each column and then the scores: among rows that arrive together, and among all `rows`."""

    @classmethod
    def fit(cls, counter: DriftCounter, final: Fold, risk_of: Callable[[Cells], Floats]) -> Self:
        """An entity's events arrive a day's worth at a time. Any other person's rows may all come at once."""
        if final.people is None or np.bincount(final.people).max() == 1:
            return cls()
        _, people = np.unique(final.people, return_inverse=True)
        stride = max(min(len(people) // MEASURED_ROWS, people.max() // FEWEST_MEASURED_PEOPLE), 1)
        cells, people = final.train[:, people % stride == 0], people[people % stride == 0]
        together = people
        if events := counter.table.events:
            days = np.nan_to_num(cells[events.time]) // DAY
            _, together = np.unique(people + 1j * days, return_inverse=True)
        risk = risk_of(cells)
        tenths = np.quantile(risk, np.arange(1, 10) / 10).searchsorted(risk)
        effects = [
            np.max([[design_effect(own, clumps) for clumps in (together, people)] for own in tested], axis=0)
            for tested in (*_tested(counter, cells), [tenths])
        ]
        return cls(rows=final.train.shape[1], effects=np.array(effects).tolist())

    def worth(self, place: int, rows: float) -> float:
        """As independent rows. The more rows there are, the more of each person's they hold."""
        return rows / float(np.interp(rows, [0, self.rows], self.effects[place])) if self.effects else rows


def design_effect(classes: Indices, clumps: Persons) -> float:
    """The largest of Rao and Scott's generalised design effects, and at least 1. Class -1 does not count.

    A chi-squared statistic that is divided by it errs on the side of chance.
    """
    kinds, kind = np.unique(classes[classes >= 0], return_inverse=True)
    if len(kinds) < 2:
        return 1.0
    counts = np.zeros((clumps.max() + 1, len(kinds)))
    np.add.at(counts, (clumps[classes >= 0], kind), 1)
    totals = counts.sum(axis=0)
    residuals = (counts - np.outer(counts.sum(axis=1), totals / totals.sum())) / np.sqrt(totals)
    return max(float(np.linalg.eigvalsh(residuals.T @ residuals)[-1]), 1.0)


def _tested(counter: DriftCounter, cells: Cells) -> Iterator[list[Indices]]:
    """For each column, the rows' classes in each of its tests."""
    encoded, bins = counter.table.encode(cells), counter.bins
    found = bins(torch.from_numpy(encoded.state), torch.from_numpy(encoded.centre)).numpy()
    usual = bins.count(encoded)
    for index, marks in enumerate(zip(*marks_of(cells, encoded), strict=True)):
        tested = [marked.astype(np.intp) for marked in marks]
        for variable in counter.watched(index):
            classes = np.r_[-1, counter.classes(variable, usual[bins.present(variable)])]
            tested.append(classes[found[variable] - bins.edges[variable]])
        yield tested
