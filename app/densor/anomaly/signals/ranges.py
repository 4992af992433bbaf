"""Extra risk for numbers far outside their trained range."""

import numpy as np
from pydantic import BaseModel

from densor.anomaly.calibration.curve import StoredFloats
from densor.schemas.layout import OMITTED, Cells, Floats
from densor.tables.table import Table

POWER = 3
"""Far out, the p-value falls with this power of the distance: a generalised Pareto tail of shape 1/3."""
BEYOND_SHARE = 0.02
"""At most about this share of normal records lies past the start in some column."""
TAIL_SHARE = 0.1
SHORTEST_TAIL = 0.02
"""As a share of the range. A column that ends in a point mass would else have no tail at all."""


class RangeTails(BaseModel):
    """For the lower and the upper side of each column, in units of its range, shaped (2, columns)."""

    start: StoredFloats
    """From mid-range."""
    scale: StoredFloats
    weight: float = 1.0

    @classmethod
    def fit(cls, table: Table, train: Cells, weight: float) -> "RangeTails":
        """Each tail is as long as an exponential one that leads from the outermost tenth to the end."""
        middle, span, step = _ranges(table)
        rows, ranged = train.shape[1], np.flatnonzero(np.isfinite(span))
        lengths = np.ones((2, len(span)))
        for column in ranged:
            values = train[column, np.isfinite(train[column])]
            if len(values):
                low, high = np.quantile(
                    (values / 4 - middle[column]) / span[column], [TAIL_SHARE, 1 - TAIL_SHARE]
                )
                lengths[:, column] = np.array([0.5 + low, 0.5 - high]) / max(np.log(TAIL_SHARE * rows), 1)
        lengths = np.maximum(lengths, np.maximum(SHORTEST_TAIL, step / span))
        # One new value in `rows` passes each end of each column.
        margin = np.log(max(2 * len(ranged) / rows / BEYOND_SHARE, 1))
        return cls(start=0.5 + margin * lengths, scale=POWER * lengths, weight=weight)


class OutOfRange:
    """Ranks among a few normal rows cannot tell twice the maximum from the maximum, and a heavy-tailed
    density hardly does."""

    def __init__(self, table: Table, tails: RangeTails) -> None:
        middle, span, _ = _ranges(table)
        self._power = POWER * tails.weight
        with np.errstate(over="ignore"):
            below, above = tails.start * span
            self._low, self._high = 4 * (middle - below)[:, None], 4 * (middle + above)[:, None]
        self._log_scale = np.log10(tails.scale) + np.log10(span)

    def risk(self, cells: Cells) -> Floats | float:
        outside = (cells < self._low) | (cells > self._high)
        if not np.count_nonzero(outside):
            return 0.0
        columns, rows = (outside & (cells != OMITTED)).nonzero()
        values, low, high = cells[columns, rows] / 4, self._low[columns, 0] / 4, self._high[columns, 0] / 4
        excess = (
            np.log10(np.maximum(low - values, values - high)) - self._log_scale[1 * (values > high), columns]
        )
        risk = np.zeros(cells.shape[1])
        np.maximum.at(risk, rows, self._power * np.logaddexp(0, excess * np.log(10)) / np.log(10))
        return risk


def _ranges(table: Table) -> tuple[Floats, Floats, Floats]:
    """Each column's middle, span and step. All are quartered, so that no sum of finite values overflows."""
    low, high, step = np.array([column.trained_range or (0.0, 0.0, 0.0) for column in table.columns]).T / 4
    span = np.maximum(high - low, step)
    return (low + high) / 2, np.where(span > 0, span, np.inf), step
