"""Whether recent records still look like the training rows. It keeps counts, never records."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel

from densor.anomaly.bins import Bins
from densor.anomaly.bins import Counts as Counts
from densor.schemas.layout import OMITTED, Cells, Floats
from densor.tables.table import Table
from densor.tables.text.dates import DAY

ALPHAS = (0.001, 0.01, 0.05)
P_VALUE_EDGES = np.array([*ALPHAS, *np.arange(1, 10) / 10])
RARE_SHARE = 0.01
SIGNIFICANCE = 0.001
SMALLEST_SHIFT = 0.05
"""With enough records every difference is significant, so a shift must also be this large to count."""

DAYS, CYCLES = 64, 6
"""Records are counted by their day, modulo 64. It takes six days or weeks to show the usual hours or
weekdays."""
SIMULATED = 4096

Tallies = NDArray[Any]
Hours = tuple[tuple[int, tuple[float, ...]], ...]
Simulate = Callable[[Hours], Counts]
"""The counts of `SIMULATED` drawn records, in which some variables' classes have these odds."""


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
        self.times = [index for index, column in enumerate(table.columns) if column.cycles]
        self.edges = np.cumsum([len(P_VALUE_EDGES) + 1, 3 * len(table.names), self.bins.size])
        self.size = int(self.edges[-1]) + DAYS * len(self.times)

    def count(self, cells: Cells, p_value: Floats) -> Counts:
        encoded = self.table.encode(cells)
        scores = np.bincount(P_VALUE_EDGES.searchsorted(p_value), minlength=len(P_VALUE_EDGES) + 1)
        marks = [marked.sum(axis=1) for marked in (cells == OMITTED, np.isnan(cells), encoded.unseen)]
        days = [times[np.isfinite(times)] // DAY % DAYS for times in cells[self.times]]
        by_day = [np.bincount(day.astype(np.intp), minlength=DAYS) for day in days]
        return np.concatenate([scores, *marks, self.bins.count(encoded), *by_day])

    def split(self, counts: Tallies) -> tuple[Tallies, Tallies, Tallies]:
        """Counts of p-values, of omitted, empty and unseen cells by column, and of the variables' bins."""
        scores, marks, values, _ = np.split(counts, self.edges)
        return scores, marks.reshape(3, -1), values


class Drift(DriftCounter):
    """Compares counts with `baseline`, the counts of normal rows.

    An hour of traffic is no fair sample of the week. So where the records cover too few days to show a cycle,
    they are compared with normal traffic at their own hours and weekdays.
    """

    def __init__(self, table: Table, baseline: Counts) -> None:
        super().__init__(table)
        self.baseline = baseline

    def report(self, counts: Counts, simulate: Simulate) -> DriftReport:
        clock, normal = self._clock(counts), self.baseline[: self.edges[-1]]
        expected = normal.astype(np.float64)
        if clock:
            # The model says only how such hours differ, so its own small errors cancel.
            then, always = (simulate(when)[: self.edges[-1]] + 0.5 for when in (clock, ()))
            factors = then / always
            factors /= self.split(normal * factors)[0].sum() / self.split(normal)[0].sum()
            expected = normal * factors / (1 + 2 * self.split(normal)[0].sum() / SIMULATED)
        recent = self.split(counts)[0]
        shares, tenth = recent / max(recent.sum(), 1), len(ALPHAS) + 1
        scores = ScoreDrift(
            **_compare(recent, self.split(expected)[0], self.split(normal)[0], tests=1),
            flagged={str(alpha): share for alpha, share in zip(ALPHAS, shares.cumsum(), strict=False)},
            histogram=[shares[:tenth].sum(), *shares[tenth:]],
        )
        untested = {variable for variable, _ in clock}
        columns = [self._column(index, counts, expected, untested) for index in range(len(self.table.names))]
        columns.sort(key=_severity, reverse=True)
        drifted = scores.moved or columns[0].moved
        return DriftReport(records=int(recent.sum()), drifted=drifted, scores=scores, columns=columns)

    def _clock(self, counts: Counts) -> Hours:
        """The cycles that the records are too brief to show, each with the records' odds for its classes."""
        recent, normal = self.split(counts)[2], self.split(self.baseline)[2]
        clock = []
        for index, by_day in zip(self.times, counts[self.edges[-1] :].reshape(-1, DAYS), strict=True):
            for part, cycle in self.table.columns[index].cycles.items():
                variable = self.table.variables_of(index)[part]
                now, then = (values[self.bins.present(variable)] for values in (recent, normal))
                if now.any() and np.count_nonzero(by_day) < CYCLES * cycle / DAY:
                    odds = now / (then + 1)
                    clock.append((variable, tuple((odds / odds.max()).round(1).tolist())))
        return tuple(clock)

    def _column(self, index: int, counts: Counts, expected: Floats, untested: set[int]) -> ColumnDrift:
        sides = [self.split(side) for side in (counts, expected, self.baseline)]
        (scores, marks, _), _, (normal_scores, normal_marks, _) = sides
        records, normal_records = scores.sum(), normal_scores.sum()
        # What moves with the calendar is always new, so only its omitted and empty cells count.
        counted = range(2 if self.table.columns[index].calendar else 3)
        triples = [
            [np.array([own[mark, index], max(rows.sum() - own[mark, index], 0)]) for rows, own, _ in sides]
            for mark in counted
        ]
        for variable in self.table.variables_of(index):
            if not self.table.layout[variable].calendar and variable not in untested:
                triples.append(_pool_rare([values[self.bins.present(variable)] for _, _, values in sides]))
        tests = len(triples) * len(self.table.names)
        changes = [Change(**_compare(recent, usual, normal, tests)) for recent, usual, normal in triples]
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


def _pool_rare(sides: list[Tallies]) -> list[Tallies]:
    rare = sides[1] < RARE_SHARE * sides[1].sum()
    return [np.append(side[~rare], side[rare].sum()) for side in sides]


def _hellinger(first: Tallies, second: Tallies) -> float:
    overlap = np.sqrt(first * second / max(first.sum() * second.sum(), 1e-9)).sum()
    return float(np.sqrt(max(1 - overlap, 0)))


def _compare(recent: Tallies, expected: Tallies, normal: Tallies, tests: int) -> dict[str, Any]:
    """The fields of a `Change`, by a two-sample G-test that is one of so many `tests`."""
    both = np.stack([recent, expected])[:, recent + expected > 0].astype(float)
    totals = both.sum(axis=1, keepdims=True)
    if not totals.all() or both.shape[1] < 2:
        return {"shift": 0.0, "significance": 1.0, "moved": False}
    shift = _hellinger(recent, expected)
    pooled = totals * both.sum(axis=0) / totals.sum()
    statistic = 2 * (both * np.log(np.maximum(both, 1e-9) / pooled)).sum()
    significance = _chi_squared_tail(max(statistic, 0), both.shape[1] - 1)
    # Where the model expects these hours to differ, it may be wrong by half of that.
    moved = significance * tests < SIGNIFICANCE and shift >= SMALLEST_SHIFT + _hellinger(expected, normal) / 2
    return {"shift": shift, "significance": significance, "moved": moved}


def _chi_squared_tail(statistic: float, freedom: int) -> float:
    """By torch, since scipy would add 16 MB to every worker."""
    return float(torch.special.gammaincc(*torch.tensor([freedom, statistic], dtype=torch.float64) / 2))
