"""Rows from another period than training. Compared as they are, the calendar would drown everything else."""

import numpy as np

from densor.schemas.layout import Cells
from densor.tables.columns import zones
from densor.tables.columns.time import Time
from densor.tables.table import Table
from densor.tables.text.dates import DAY

WEEK = 7 * DAY
LEAST_SHARE = 0.05
"""Even rows of the same period can lie just past the first or last training row."""


def in_trained_period(table: Table, real: Cells, synthetic: Cells) -> tuple[Cells, list[str]]:
    """The real rows with their times moved by whole weeks, and the names of the columns that moved.

    A time outside the trained period goes to a synthetic row's week. Weekday, time of day and gaps stay.
    """
    moments = {index: column for index, column in enumerate(table.columns) if isinstance(column, Time)}
    moved, names = real.copy(), []

    def shift(index: int, weeks: Cells) -> None:
        column, rows = moments[index], (weeks != 0) & np.isfinite(real[index])
        if rows.any():
            wall_clock = zones.to_wall_clock(real[index, rows], column.zone) + WEEK * weeks[rows]
            moved[index, rows] = zones.to_instant(wall_clock, column.zone)
            names.append(column.name)
        for follower in (other for other, moment in moments.items() if moment.anchor == index):
            shift(follower, weeks)

    for index, column in moments.items():
        if "week" in column.pieces:
            shift(index, _weeks_to_move(column, real[index], synthetic[index]))
    return moved, names


def _weeks_to_move(column: Time, cells: Cells, drawn: Cells) -> Cells:
    outside = np.isfinite(cells) & ((cells < column.low) | (cells > column.high))
    if outside.mean() < LEAST_SHARE:
        return np.zeros_like(cells)
    known = np.where(outside, cells, 0)
    aim = np.where(np.isnan(drawn), column.high, drawn)
    first, last = np.ceil((column.low - known) / WEEK), np.floor((column.high - known) / WEEK)
    return np.where(outside, np.round((aim - known) / WEEK).clip(first, last), 0)
