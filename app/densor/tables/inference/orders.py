"""Finds the pairs of columns whose order holds in every training row."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from densor.schemas.layout import Cells
from densor.tables.columns.base import Column
from densor.tables.relations.invariants import Order

MAX_ORDERS = 64
LEAST_ROWS = 20
"""An order needs this many rows with both values."""

_MOST_COMPARISONS = 1 << 22


def find_orders(
    columns: Sequence[Column], frame: pl.DataFrame, parse: Callable[[pl.DataFrame], Cells]
) -> tuple[Order, ...]:
    """Rows go in growing blocks, so that the few pairs which survive are all that the long tail costs."""
    scales = np.array([column.scale or "" for column in columns])
    low, high = np.array([column.extent for column in columns]).T
    # Where the ranges do not overlap, keeping to them keeps the order.
    overlap = (high[:, None] > low) & (low[:, None] <= high) & (scales[:, None] == scales)
    left, right = np.nonzero(overlap & (scales != "") & ~np.eye(len(columns), dtype=bool))
    compared, at_risk, start = np.zeros(len(left), int), np.zeros(len(left), int), 0
    while start < frame.height and len(left):
        rows = min(max(start, 16), _MOST_COMPARISONS // max(len(left), len(columns)) + 1)
        needed = [columns[index].name for index in np.union1d(left, right)]
        cells = parse(frame.slice(start, rows)[needed])
        for index in np.union1d(left, right):
            cells[index] = columns[index].ordinary(cells[index])
        holds = ~(cells[left] > cells[right]).any(axis=1)
        left, right, compared, at_risk = left[holds], right[holds], compared[holds], at_risk[holds]
        compared += (cells[left] <= cells[right]).sum(axis=1)
        at_risk += ((cells[left] > low[right, None]) & ~np.isnan(cells[right])).sum(axis=1)
        start += rows
    strongest = np.argsort(-at_risk, kind="stable")[:MAX_ORDERS]
    strongest = np.sort(strongest[compared[strongest] >= min(LEAST_ROWS, frame.height)])
    return tuple(Order(result=left[pair], bound=right[pair]) for pair in strongest)
