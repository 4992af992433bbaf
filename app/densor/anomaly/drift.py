"""Whether recent records still look like the training rows. It keeps counts, never records."""

from typing import Any

import numpy as np
import torch
from pydantic import BaseModel

from densor.anomaly.bins import Bins
from densor.anomaly.bins import Counts as Counts
from densor.schemas.layout import OMITTED, Cells, Floats
from densor.tables.table import Table

ALPHAS = (0.001, 0.01, 0.05)
P_VALUE_EDGES = np.array([*ALPHAS, *np.arange(1, 10) / 10])
RARE_SHARE = 0.01
SIGNIFICANCE = 0.001
SMALLEST_SHIFT = 0.05
"""With enough records every difference is significant, so a shift must also be this large to count."""


class Change(BaseModel):
    """How a distribution differs from the one in training."""

    shift: float
    """The Hellinger distance: 0 for equal distributions, 1 for disjoint ones."""
    significance: float
    """The chance of so large a difference between two samples of one distribution."""
    moved: bool


class ScoreDrift(Change):
    """Recent p-values against those of held-out rows, which are uniform but for ties."""

    flagged: dict[str, float]
    """The share of records flagged at each alpha."""
    histogram: list[float]
    """The share of p-values in each tenth of the range from 0 to 1."""


class ColumnDrift(Change):
    """One column's values, and the shares of records in which it is omitted, empty or unseen."""

    name: str
    missing: float
    null: float
    unseen: float
    training_null: float
    training_unseen: float


class DriftReport(BaseModel):
    """How scored records differ from the training rows. The columns that moved most come first."""

    records: int
    drifted: bool
    scores: ScoreDrift
    columns: list[ColumnDrift]


class DriftCounter:
    """Turns records into one array of counts. The arrays of different batches add up."""

    def __init__(self, table: Table) -> None:
        self.table, self.bins = table, Bins(table.layout)
        self.size = len(P_VALUE_EDGES) + 1 + 3 * len(table.names) + self.bins.size

    def count(self, cells: Cells, p_value: Floats) -> Counts:
        encoded = self.table.encode(cells)
        scores = np.bincount(P_VALUE_EDGES.searchsorted(p_value), minlength=len(P_VALUE_EDGES) + 1)
        marks = [marked.sum(axis=1) for marked in (cells == OMITTED, np.isnan(cells), encoded.unseen)]
        return np.concatenate([scores, *marks, self.bins.count(encoded)])

    def split(self, counts: Counts) -> tuple[Counts, Counts, Counts]:
        """Counts of p-values, of omitted, empty and unseen cells by column, and of the variables' bins."""
        scores, marks, values = np.split(counts, [len(P_VALUE_EDGES) + 1, self.size - self.bins.size])
        return scores, marks.reshape(3, -1), values


class Drift(DriftCounter):
    """Compares counts with `baseline`, the counts of normal rows."""

    def __init__(self, table: Table, baseline: Counts) -> None:
        super().__init__(table)
        self.baseline = baseline

    def report(self, counts: Counts) -> DriftReport:
        recent, normal = self.split(counts)[0], self.split(self.baseline)[0]
        shares, tenth = recent / max(recent.sum(), 1), len(ALPHAS) + 1
        scores = ScoreDrift(
            **_compare(recent, normal, tests=1),
            flagged={str(alpha): share for alpha, share in zip(ALPHAS, shares.cumsum(), strict=False)},
            histogram=[shares[:tenth].sum(), *shares[tenth:]],
        )
        columns = [self._column(index, counts) for index in range(len(self.table.names))]
        columns.sort(key=_severity, reverse=True)
        drifted = scores.moved or columns[0].moved
        return DriftReport(records=int(recent.sum()), drifted=drifted, scores=scores, columns=columns)

    def _column(self, index: int, counts: Counts) -> ColumnDrift:
        scores, marks, values = self.split(counts)
        normal_scores, normal_marks, normal_values = self.split(self.baseline)
        records, normal_records = scores.sum(), normal_scores.sum()
        pairs = [
            (np.array([now, records - now]), np.array([then, normal_records - then]))
            for now, then in zip(marks[:, index], normal_marks[:, index], strict=True)
        ]
        for variable in self.table.variables_of(index):
            if not self.table.layout[variable].calendar:
                bins = self.bins.present(variable)
                pairs.append(_pool_rare(values[bins], normal_values[bins]))
        tests = len(pairs) * len(self.table.names)
        changes = [Change(**_compare(recent, normal, tests)) for recent, normal in pairs]
        missing, null, unseen = marks[:, index] / max(records, 1)
        _, training_null, training_unseen = normal_marks[:, index] / normal_records
        return ColumnDrift(
            **max(changes, key=_severity).model_dump(),
            name=self.table.names[index],
            missing=missing,
            null=null,
            unseen=unseen,
            training_null=training_null,
            training_unseen=training_unseen,
        )


def _severity(change: Change) -> tuple[bool, float]:
    return change.moved, change.shift


def _pool_rare(recent: Counts, normal: Counts) -> tuple[Counts, Counts]:
    rare = normal < RARE_SHARE * normal.sum()
    return np.append(recent[~rare], recent[rare].sum()), np.append(normal[~rare], normal[rare].sum())


def _compare(recent: Counts, normal: Counts, tests: int) -> dict[str, Any]:
    """The fields of a `Change`, by a two-sample G-test that is one of so many `tests`."""
    both = np.stack([recent, normal])[:, recent + normal > 0].astype(float)
    totals = both.sum(axis=1, keepdims=True)
    if not totals.all() or both.shape[1] < 2:
        return {"shift": 0.0, "significance": 1.0, "moved": False}
    shift = float(np.sqrt(max(1 - np.sqrt((both / totals).prod(axis=0)).sum(), 0)))
    expected = totals * both.sum(axis=0) / totals.sum()
    statistic = 2 * (both * np.log(np.maximum(both, 1) / expected)).sum()
    significance = _chi_squared_tail(max(statistic, 0), both.shape[1] - 1)
    moved = significance * tests < SIGNIFICANCE and shift >= SMALLEST_SHIFT
    return {"shift": shift, "significance": significance, "moved": moved}


def _chi_squared_tail(statistic: float, freedom: int) -> float:
    """By torch, since scipy would add 16 MB to every worker."""
    return float(torch.special.gammaincc(*torch.tensor([freedom, statistic], dtype=torch.float64) / 2))
