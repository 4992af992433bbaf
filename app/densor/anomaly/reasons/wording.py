"""Reasons as values and sentences."""

import math
from typing import Any

import numpy as np

from densor.anomaly.reasons.suspects import Suspects
from densor.queries.scores import Reasons
from densor.schemas.layout import Cells, Encoded, Floats, Mask
from densor.tables.table import Table

RARE_VALUE = "a rare or new value"


def worded(
    table: Table,
    cells: Cells,
    encoded: Encoded,
    named: Suspects,
    expected: Floats,
    fall: Floats,
    is_general: Mask,
) -> Reasons:
    """Each record's reasons, in the order given. `is_general` marks what is typical of a column at large."""
    pairs: dict[int, tuple[Any, Any]] = {}
    for column in np.unique(named.columns).tolist():
        places = np.flatnonzero(named.columns == column)
        both = table.columns[column].to_values(np.r_[cells[column, named.rows[places]], expected[places]])
        pairs.update(zip(places.tolist(), zip(both, both[len(places) :], strict=False), strict=True))
    reasons: Reasons = [[] for _ in range(cells.shape[1])]
    for place, (column, row) in enumerate(zip(named.columns.tolist(), named.rows.tolist(), strict=True)):
        name, (value, other) = table.names[column], pairs[place]
        # The cell of such a label does not hold it.
        is_pooled = encoded.unseen[column, row] and not table.columns[column].ordered and value is not None
        found = f"{name} is {RARE_VALUE if is_pooled else _spelled(value)}"
        suggested = _spelled(_shortened(other, value))
        if is_general[place]:
            usual = "it is typically" if table.columns[column].ordered else "its commonest value is"
            text = f"{found}; {usual} {suggested}."
        else:
            suggested = "no value" if other is None else suggested
            if contrast := table.columns[column].contrast(cells[column, row], expected[place]):
                found, suggested = f"{name} is {contrast[0]}", contrast[1]
            breach = _breach(table, encoded.broken[:, row], column)
            text = f"{found}{breach}; the rest of the record suggests {suggested}."
        surprise = max(float(fall[place]), 0.0) * math.log(10)
        reasons[row].append(
            {"column": name, "value": value, "expected": other, "surprise": surprise, "text": text}
        )
    return reasons


def _breach(table: Table, broken: Mask, column: int) -> str:
    for index in broken.nonzero()[0]:
        fact = table.facts[index]
        if column in (fact.result, *fact.inputs):
            rule = "rule" if fact.share == 1 else "usual rule"
            return f', which breaks the {rule} "{fact.describe(table.columns)}"'
    return ""


def _shortened(expected: Any, value: Any) -> Any:
    """An estimate keeps its cents, three digits, and as many as tell it from the value."""
    if not isinstance(expected, float) or not expected:
        return expected
    gap = abs(expected - value) if isinstance(value, float) else 0
    return round(expected, max(2, 2 - math.floor(math.log10(min(abs(expected), 10 * gap or math.inf)))))


def _spelled(value: Any) -> str:
    if value is None:
        return "empty"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else str(value)
