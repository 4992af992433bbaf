"""The changes that would make a record less unusual, each tried by scoring the changed record."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from densor.anomaly.reasons.suspects import MOST_SCREENED, Suspects, find_suspects
from densor.anomaly.reasons.wording import worded
from densor.anomaly.scorer import Scorer
from densor.queries.scores import Reasons
from densor.queries.trunk import OnePass
from densor.queries.typical import typical_values
from densor.schemas.cancellation import checkpoint
from densor.schemas.layout import OMITTED, Cells, Encoded, Floats, Mask
from densor.tables.columns.base import PlainColumn

UNUSUAL = 1.0
"""The risk from which a record gets the full search."""
MOST_REASONS, ORDINARY_REASONS = 5, 2
SHARE = 0.25
"""A change is named if it lowers the risk by this share of what the best one does."""
SLIGHT = 0.02
"""A fall in risk that moves the p-value by a twentieth, which explains nothing."""
CELLS_AT_ONCE = 1 << 18


class RiskFunction(Protocol):
    def __call__(
        self, cells: Cells, encoded: Encoded | None = None, terms: Floats | None = None
    ) -> Floats: ...


class Explainer:
    """Each suspect is set to the value that the rest of its record suggests.

    The trunk's quick answer serves if it makes the record ordinary, and else the joint is asked. A record can
    also be unusual as a whole, like one of a burst of attacks, with every value fitting the others. Such
    values, if rare, are compared with what is typical of their columns.
    """

    def __init__(self, scorer: Scorer, risk: RiskFunction, severity: Callable[[Cells], Floats]) -> None:
        """`severity` rises with risk, and takes any pattern of omitted columns at no extra cost."""
        self.scorer, self.likelihood, self.table = scorer, scorer.likelihood, scorer.likelihood.table
        self._risk, self._severity = risk, severity
        self._typical: dict[int, float] = {}
        self._ranges = np.array([(c.trained_range or (-np.inf, np.inf))[:2] for c in self.table.columns]).T
        self._last_values = np.array([np.inf if c.ordered else c.extent[1] for c in self.table.columns])
        """A cell past these is the pool of rare labels, which names no value."""

    def reasons(self, cells: Cells) -> Reasons:
        rows = max(CELLS_AT_ONCE // len(cells) // min(len(cells), MOST_SCREENED), 1)
        blocks = (cells[:, start : start + rows] for start in range(0, cells.shape[1], rows))
        return [reasons for block in blocks for reasons in self._of(block)]

    def _of(self, cells: Cells) -> Reasons:
        checkpoint()
        encoded = self.table.encode(cells)
        terms = self.likelihood.terms(encoded)
        risk = self._risk(cells, encoded, terms)
        most = np.where(risk >= UNUSUAL, MOST_REASONS, ORDINARY_REASONS)
        suspects = find_suspects(self.scorer, self._severity, cells, encoded, terms, most)
        before, rows = risk[suspects.rows], suspects.rows
        expected, fall = np.full(len(rows), OMITTED), np.full(len(rows), -np.inf)

        def attempt(chosen: Mask, suggest: Callable[[Cells, Suspects], Floats]) -> Floats:
            """Keeps what lowers the risk further. Returns the best fall in each suspect's record."""
            if chosen.any():
                places, some = np.flatnonzero(chosen), suspects.take(chosen)
                values = self._in_range(cells, some, suggest(cells, some))
                falls = before[places] - self._risk_with(cells, some, values)
                better = falls > fall[places]
                expected[places[better]], fall[places[better]] = values[better], falls[better]
            best = np.zeros(len(risk))
            np.maximum.at(best, rows, fall)
            return best[rows]

        best = attempt(np.ones(len(rows), bool), self._by_trunk)
        is_doubted = (before - best >= UNUSUAL) & suspects.misfits & (suspects.places() == 0)
        best = attempt(is_doubted, self._by_joint)
        least = np.where(before >= UNUSUAL, SLIGHT, 1e-6)
        is_unexplained = suspects.are_rare & (before - best >= np.maximum(UNUSUAL, before / 2))
        fall[is_unexplained & ~suspects.misfits & (fall < least)] = -np.inf
        in_context = fall.copy()
        best = attempt(is_unexplained, self._by_column)
        is_general, helps = fall > in_context, fall >= np.maximum(SHARE * best, least)
        is_further = np.where(
            is_general, (fall > 0) | (best == 0), suspects.misfits & (before - best >= UNUSUAL)
        )
        order = np.argsort(-fall, kind="stable")
        named = order[(helps | (is_further & np.isfinite(fall)))[order]]
        return worded(
            self.table, cells, encoded, suspects.take(named), expected[named], fall[named], is_general[named]
        )

    def _in_range(self, cells: Cells, suspects: Suspects, values: Floats) -> Floats:
        """No number is sent out of its trained range, where the density's tails can put a median."""
        current, (low, high) = cells[suspects.columns, suspects.rows], self._ranges[:, suspects.columns]
        is_kept_in = (current >= low) & (current <= high) & (values != OMITTED)
        return np.where(is_kept_in, values.clip(low, high), values)

    def _risk_with(self, cells: Cells, suspects: Suspects, values: Floats) -> Floats:
        """Infinite where the value is no change, or a placeholder."""
        current, risk = cells[suspects.columns, suspects.rows], np.full(len(values), np.inf)
        is_same = (current == values) | (np.isnan(current) & np.isnan(values))
        if (valid := ~(is_same | (values == OMITTED) | (values > self._last_values[suspects.columns]))).any():
            risk[valid] = self._risk(suspects.take(valid).changed(cells, values[valid]))
        return risk

    def _by_trunk(self, cells: Cells, suspects: Suspects) -> Floats:
        """What `typical_values` gives when it is quick, with one pass for all plain columns."""
        values, trunk = np.empty(len(suspects.rows)), None
        for column in np.unique(suspects.columns).tolist():
            places = np.flatnonzero(suspects.columns == column)
            if self.likelihood.any_order and isinstance(self.table.columns[column], PlainColumn):
                if trunk is None:
                    evidence = self.table.without_outcomes(suspects.changed(cells, OMITTED))
                    trunk = OnePass(self.likelihood, evidence, suspects.columns)
                values[places] = trunk.typical(column, places)
            else:
                values[places] = typical_values(
                    self.likelihood, cells[:, suspects.rows[places]], column, quick=True
                )
        return values

    def _by_joint(self, cells: Cells, suspects: Suspects) -> Floats:
        values = np.empty(len(suspects.rows))
        for column in np.unique(suspects.columns).tolist():
            own = suspects.columns == column
            values[own] = typical_values(self.likelihood, cells[:, suspects.rows[own]], column)
        return values

    def _by_column(self, cells: Cells, suspects: Suspects) -> Floats:
        """What is typical with nothing known. A date has no such value."""
        for column in set(suspects.columns.tolist()) - self._typical.keys():
            nothing, is_date = np.full((len(cells), 1), OMITTED), self.table.columns[column].scale == "date"
            [value] = [OMITTED] if is_date else typical_values(self.likelihood, nothing, column, quick=True)
            self._typical[column] = value
        return np.array([self._typical[column] for column in suspects.columns.tolist()])
