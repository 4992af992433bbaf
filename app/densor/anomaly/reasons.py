"""The changes that would make a record less unusual, each tried by scoring the changed record."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from densor.anomaly.scorer import Scorer
from densor.anomaly.wording import sentence
from densor.engine.program import Array
from densor.queries.scores import Reasons
from densor.queries.typical import typical_values
from densor.schemas.cancellation import checkpoint
from densor.schemas.layout import OMITTED, Cells, Encoded, Floats, Mask

MOST_REASONS = 5
MOST_SCREENED = 24
"""Each costs a pass of the network, with that column omitted."""
UNUSUAL = 1.0
"""From this risk on, a record gets the full search. Below it, two suspects and the trunk's quick answers."""
FEW = 2
SHARE = 0.25
"""A column is named if it weighs at least this share of the weightiest."""
MISFIT = 3.0
"""In nats: a value that is twenty times likelier as a stray one is a suspect in its own right."""
SLIGHT = 0.02
"""A fall in risk of a twentieth of the p-value, which explains nothing."""
CELLS_AT_ONCE = 1 << 18


class _Changes(NamedTuple):
    """One cell each."""

    columns: Array
    rows: Array
    expected: Floats
    fall: Floats
    """In risk. It is -inf where `expected` is the value itself, or stands for no value."""

    def take(self, chosen: Array) -> "_Changes":
        return _Changes._make(array[chosen] for array in self)

    def put(self, places: Array, others: "_Changes") -> None:
        """Takes over those of the others that are changes at all."""
        valid = np.isfinite(others.fall)
        self.expected[places[valid]], self.fall[places[valid]] = others.expected[valid], others.fall[valid]


class Explainer:
    """Suspects are the columns whose omission helps most. Each is then set to what the others suggest.

    A record can be unusual as a whole, like one of a burst of attacks, with every value fitting the others.
    Its further reasons compare a value with what is usual in its column.
    """

    def __init__(
        self, scorer: Scorer, risk: Callable[[Cells], Floats], severity: Callable[[Cells], Floats]
    ) -> None:
        """`severity` rises with risk, and takes any pattern of omitted columns at no extra cost."""
        self.scorer, self.likelihood, self.table = scorer, scorer.likelihood, scorer.likelihood.table
        self._risk, self._severity = risk, severity
        self._usual: dict[int, float] = {}

    def reasons(self, cells: Cells) -> Reasons:
        rows = max(CELLS_AT_ONCE // len(cells) // min(len(cells), MOST_SCREENED), 1)
        return [
            own
            for start in range(0, cells.shape[1], rows)
            for own in self._of(cells[:, start : start + rows])
        ]

    def _of(self, cells: Cells) -> Reasons:
        checkpoint()
        encoded, risk = self.table.encode(cells), self._risk(cells)
        misfit, extremity = self._by_column(encoded)
        columns, rows = self._suspects(cells, misfit, extremity, risk)
        changes = self._tried(cells, risk, columns, rows, self._typical(cells, columns, rows, quick=True))
        changes = changes.take(np.lexsort([-changes.fall, rows]))
        columns, rows = changes.columns, changes.rows
        is_unusual = risk[rows] >= UNUSUAL
        if len(leading := np.flatnonzero(is_unusual & (_places(rows) < FEW))):
            at = columns[leading], rows[leading]
            changes.put(leading, self._tried(cells, risk, *at, self._typical(cells, *at, quick=False)))
        best = np.zeros(len(risk))
        np.maximum.at(best, rows, changes.fall)
        helps = changes.fall >= np.maximum(SHARE * best[rows], SLIGHT * is_unusual + 1e-6)
        is_open = is_unusual & (risk - best >= np.maximum(UNUSUAL, risk / 2))[rows]
        misfits = is_open & (misfit[columns, rows] >= MISFIT) & np.isfinite(changes.fall)
        is_general = is_open & ~helps & ~misfits
        if len(general := np.flatnonzero(is_general)):
            at = columns[general], rows[general]
            changes.fall[general] = -np.inf
            changes.put(
                general, self._tried(cells, risk, *at, np.array([*map(self._usual_in, at[0].tolist())]))
            )
        found: Reasons = [[] for _ in risk]
        for place in np.argsort(-changes.fall, kind="stable").tolist():
            if helps[place] or (is_open[place] and np.isfinite(changes.fall[place])):
                found[rows[place]].append(
                    self._reason(cells, encoded, changes.take(place), is_general[place])
                )
        return found

    def _by_column(self, encoded: Encoded) -> tuple[Floats, Floats]:
        """How badly each value fits, and how far out it lies. A broken relation falls on its inputs too."""
        likelihood = self.likelihood
        mismatch, extremity = self.scorer.by_variable(encoded)
        misfit = likelihood.by_column(np.maximum(mismatch, 0, dtype=float)) + self.table.novelty(encoded)
        for index in np.flatnonzero(encoded.broken.any(axis=1)):
            fact = self.table.facts[index]
            inputs = list(fact.inputs)
            misfit[inputs] = np.maximum(misfit[inputs], misfit[fact.result] * encoded.broken[index] / 2)
        return misfit, likelihood.by_column(extremity.astype(float))

    def _suspects(self, cells: Cells, misfit: Floats, extremity: Floats, risk: Floats) -> tuple[Array, Array]:
        """Their columns and rows."""
        is_judged = (cells != OMITTED) & self.table.counted
        relief = np.where(is_judged, misfit + extremity, -np.inf)
        if self.likelihood.any_order:
            columns, rows = _highest(relief, MOST_SCREENED, is_judged)
            severity = self._severity(np.hstack([cells, _changed(cells, columns, rows, OMITTED)]))
            relief[:] = -np.inf
            relief[columns, rows] = severity[rows] - severity[len(risk) :]
        weight = relief / np.maximum(relief.max(axis=0), 1e-9)
        weight = np.maximum(weight, (misfit >= MISFIT) * misfit / misfit.max(axis=0, initial=MISFIT) / 2)
        columns, rows = _highest(weight, MOST_REASONS, is_judged & (weight >= SHARE / 2))
        kept = (risk[rows] >= UNUSUAL) | (_places(rows) < FEW)
        return columns[kept], rows[kept]

    def _typical(self, cells: Cells, columns: Array, rows: Array, quick: bool) -> Floats:
        expected = np.empty(len(rows))
        for column in np.unique(columns).tolist():
            own = columns == column
            expected[own] = typical_values(self.likelihood, cells[:, rows[own]], column, quick)
        return expected

    def _usual_in(self, column: int) -> float:
        """What is typical with nothing known. A date has no such value."""
        if column not in self._usual:
            nothing = np.full((len(self.table.columns), 1), OMITTED)
            is_date = self.table.columns[column].scale == "date"
            self._usual[column] = (
                OMITTED if is_date else typical_values(self.likelihood, nothing, column, True)[0]
            )
        return self._usual[column]

    def _tried(self, cells: Cells, risk: Floats, columns: Array, rows: Array, expected: Floats) -> _Changes:
        values, fall = cells[columns, rows], np.full(len(rows), -np.inf)
        valid = (
            (values != expected)
            & ~(np.isnan(values) & np.isnan(expected))
            & ~self._is_blank(columns, expected)
        )
        if valid.any():
            fall[valid] = risk[rows[valid]] - self._risk(
                _changed(cells, columns[valid], rows[valid], expected[valid])
            )
        return _Changes(columns, rows, expected, fall)

    def _is_blank(self, columns: Array, values: Floats) -> Mask:
        """Whether each cell is omitted or the pool of rare labels, which name no value."""
        last = [np.inf if (own := self.table.columns[index]).ordered else own.extent[1] for index in columns]
        return np.asarray((values == OMITTED) | (values > last))

    def _reason(self, cells: Cells, encoded: Encoded, change: _Changes, is_general: bool) -> dict[str, Any]:
        table, column, row = self.table, int(change.columns), int(change.rows)
        value, expected = (
            table.to_value(column, cells[column, row]),
            table.to_value(column, float(change.expected)),
        )
        broken = [table.facts[index] for index in np.flatnonzero(encoded.broken[:, row])]
        facts = [fact for fact in broken if column in (fact.result, *fact.inputs)]
        is_new = encoded.unseen[column, row] and not table.columns[column].ordered and value is not None
        return {
            "column": table.names[column],
            "value": value,
            "expected": expected,
            "surprise": max(float(change.fall), 0.0) * np.log(10).item(),
            "text": sentence(
                table.names[column],
                value,
                expected,
                is_new=bool(is_new),
                is_general=is_general,
                broken=facts[0].describe(table.columns) if facts else None,
            ),
        }


def _changed(cells: Cells, columns: Array, rows: Array, values: Floats | float) -> Cells:
    changed = cells[:, rows]
    changed[columns, np.arange(len(rows))] = values
    return changed


def _highest(weights: Floats, count: int, allowed: Mask) -> tuple[Array, Array]:
    """The columns and rows of each row's highest allowed weights, row by row and highest first."""
    columns = np.argsort(np.where(allowed, -weights, np.inf), axis=0, kind="stable")[:count].T
    rows, places = allowed[columns, np.arange(len(columns))[:, None]].nonzero()
    return columns[rows, places], rows


def _places(rows: Array) -> Array:
    """Each one's place among those of its row. They are sorted by row."""
    return np.arange(len(rows)) - rows.searchsorted(rows)
