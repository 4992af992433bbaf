"""Extra risk for numbers far outside their trained range."""

import numpy as np

from densor.schemas.layout import OMITTED, Cells, Floats
from densor.tables.table import Table

SLACK = 0.4
"""How far past an end, as a share of the range, a number may lie before it counts."""
POWER = 3


class Reach:
    """Ranks among a few normal rows cannot tell twice the maximum from the maximum, and a heavy-tailed
    density hardly does. So out there the p-value also falls as a power of the distance from mid-range.
    """

    def __init__(self, table: Table) -> None:
        ends = [column.trained_range or (0.0, 0.0, np.inf) for column in table.columns]
        # Everything is quartered, so that no sum of finite values overflows.
        low, high, step = np.array(ends).T[:, :, None] / 4
        self.middle = (low + high) / 2
        limit = np.maximum(high - low, step) * (0.5 + SLACK)
        self.limit = np.where(limit > 0, limit, np.inf)

    def risk(self, cells: Cells) -> Floats | float:
        distance = np.abs(cells / 4 - self.middle)
        far = (distance > self.limit) & (cells != OMITTED)
        if not far.any():
            return 0.0
        decades = np.log10(np.where(far, distance, 1)) - np.log10(np.where(far, self.limit, 1))
        return np.asarray(POWER * decades.max(axis=0))
