"""Which of the scores and columns have moved."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from pydantic import BaseModel

from densor.anomaly.drift.clumping import SCORES, Clumping
from densor.anomaly.drift.comparison import Change, Sides, compare
from densor.anomaly.drift.counter import ALPHAS, CYCLES, DAYS, Counts, DriftCounter, Tallies
from densor.tables.table import Table
from densor.tables.text.dates import DAY

USUAL_OMITTED = 0.1
"""Records may omit columns. Only a larger share points to a source that has lost one."""
FRESH_ODDS = 2.5
"""A training row helped its own label past the privacy floor, and a fresh row does not. Among equally common
labels, the worst case, that raises the odds of being pooled about so much."""
SIMULATED = 4096

Hours = tuple[tuple[int, tuple[float, ...]], ...]
Simulate = Callable[[Hours], Counts]
"""The counts of `SIMULATED` drawn records, in which some variables' classes have these odds."""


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


class Drift(DriftCounter):
    """Compares counts with those of normal rows.

    An hour of traffic is no fair sample of the week. So where the records cover too few days to show a cycle,
    they are compared with normal traffic at their own hours and weekdays.
    """

    def __init__(self, table: Table, normal: Counts, clumping: Clumping, anomalies: Sequence[float]) -> None:
        super().__init__(table)
        self.normal, self.clumping, self.anomalies = normal, clumping, np.array(anomalies)

    def report(self, counts: Counts, simulate: Simulate) -> DriftReport:
        """A column has moved only if it differs from normal rows both with and without their anomalies."""
        report = self._against(self._with_anomalies(counts), counts, simulate)
        if self.anomalies.any() and report.columns[0].moved:
            without = self._against(self.normal[: self.edges[-1]], counts, simulate).columns
            kept = {column.name: column for column in without if not column.moved}
            report.columns = [kept.get(own.name, own) if own.moved else own for own in report.columns]
            report.columns.sort(key=_severity, reverse=True)
            report.drifted = report.scores.moved or report.columns[0].moved
        return report

    def _against(self, normal: Tallies, counts: Counts, simulate: Simulate) -> DriftReport:
        clock = self._clock(counts)
        expected, noise = normal.astype(np.float64), 0.0
        if clock:
            # The model says only how such hours differ, so its own small errors cancel.
            then, always = (simulate(when)[: self.edges[-1]] + 0.5 for when in (clock, ()))
            expected, noise = normal * then / always, 2 / SIMULATED
        sides = Sides(counts, expected, normal)
        of_scores = Sides(*(self.split(side)[0] for side in sides))
        records, tenth = int(of_scores.recent.sum()), len(ALPHAS) + 1
        shares = of_scores.recent / max(records, 1)
        scores = ScoreDrift(
            **compare(of_scores, partial(self.clumping.worth, SCORES), noise, tests=1).model_dump(),
            flagged={str(alpha): share for alpha, share in zip(ALPHAS, shares.cumsum(), strict=False)},
            histogram=[shares[:tenth].sum(), *shares[tenth:]],
        )
        untested = {variable for variable, _ in clock}
        # An entity is no column, but its first summary is omitted whenever it is.
        places = [
            *range(len(self.table.own_columns)),
            *(self.table.events.firsts if self.table.events else ()),
        ]
        columns = [
            self._column(name, index % len(self.table.columns), sides, noise, untested)
            for name, index in zip(self.table.asked_for, places, strict=True)
        ]
        columns.sort(key=_severity, reverse=True)
        drifted = scores.moved or columns[0].moved
        return DriftReport(records=records, drifted=drifted, scores=scores, columns=columns)

    def _with_anomalies(self, counts: Counts) -> Tallies:
        """The normal counts, and as many anomalies as the flagged records suggest, up to training's rate."""
        normal, anomalies = self.normal[: self.edges[-1]], self.anomalies[: self.edges[-1]]
        if not anomalies.any():
            return normal
        recent, usual, known = (self.split(side)[0] for side in (counts, normal, anomalies))
        flagged = recent[: len(ALPHAS)].sum() / max(recent.sum(), 1)
        excess = flagged - usual[: len(ALPHAS)].sum() / usual.sum()
        weight = np.clip(excess / max(known[: len(ALPHAS)].sum() - flagged * known.sum(), 1e-9), 0, 1)
        rows = np.where(np.arange(len(normal)) < self.edges[0], usual.sum(), self.records(normal))
        return np.asarray(normal + weight * rows * anomalies)

    def _clock(self, counts: Counts) -> Hours:
        """The cycles that the records are too brief to show, each with the records' odds for its classes."""
        recent, normal = self.split(counts)[2], self.split(self.normal)[2]
        clock = []
        for index, by_day in zip(self.times, counts[self.edges[-1] :].reshape(-1, DAYS), strict=True):
            for part, cycle in self.table.columns[index].cycles.items():
                variable = self.table.variables_of(index)[part]
                now, then = (values[self.bins.present(variable)] for values in (recent, normal))
                if now.any() and np.count_nonzero(by_day) < CYCLES * cycle / DAY:
                    odds = now / (then + 1)
                    clock.append((variable, tuple((odds / odds.max()).round(1).tolist())))
        return tuple(clock)

    def _column(self, name: str, index: int, sides: Sides, noise: float, untested: set[int]) -> ColumnDrift:
        column = self.table.columns[index]
        marked = [self.marked(side, index) for side in sides]
        omitted, empty, unseen = (Sides(*own) for own in zip(*marked, strict=True))
        tested = [omitted.allowing(USUAL_OMITTED)]
        if not column.summary:
            tested.append(empty)
        if not (column.summary or column.calendar):
            odds = FRESH_ODDS * column.unseen_share
            tested.append(unseen.allowing(odds / (odds + 1 - column.unseen_share)))
        for variable in set(self.watched(index)) - untested:
            values = Sides(*(self.split(side)[2][self.bins.present(variable)] for side in sides))
            classes = self.classes(variable, values.expected)
            tested.append(Sides(*(np.bincount(classes, side) for side in values)))
        tests = len(tested) * len(self.table.asked_for)
        changes = [compare(own, partial(self.clumping.worth, index), noise, tests) for own in tested]
        recent, _, normal = (own[:, 0] / max(own[0].sum(), 1) for own in marked)
        return ColumnDrift(
            **max(changes, key=_severity).model_dump(),
            name=name,
            missing=recent[0],
            null=recent[1],
            unseen=recent[2],
            training_null=normal[1],
            training_unseen=normal[2],
        )


def _severity(change: Change) -> tuple[bool, float]:
    return change.moved, change.shift
