"""Rows from another period than training. Compared as they are, the calendar would drown everything else."""

from typing import NamedTuple

import numpy as np

from densor.schemas.layout import OMITTED, Cells, Floats, Mask
from densor.tables.columns.base import Column
from densor.tables.table import Table
from densor.tables.text.dates import DAY

WEEK = 7 * DAY
LEAST_SHARE = 0.05
"""Even rows of the same period can lie just past the first or last training row."""


class Transposed(NamedTuple):
    cells: Cells
    moved: list[int]
    omitted: list[int]


def in_trained_period(table: Table, real: Cells, synthetic: Cells) -> Transposed:
    """A time outside the trained period goes to a synthetic row's week. Weekday, time of day and gaps stay.

    What cannot move by weeks, such as a year or a running total, is omitted from a file of another period.
    """
    cells, weeks = real.copy(), dict[int, Floats]()
    is_beyond = [
        _is_beyond(column, row).mean() >= LEAST_SHARE
        for column, row in zip(table.own_columns, real, strict=False)
    ]
    in_order = [index for index in table.in_order if index < len(table.own_columns)]
    for index in in_order:
        column = table.columns[index]
        if column.anchor in weeks:
            weeks[index] = weeks[column.anchor]
        elif is_beyond[index] and len(column.shifts):
            weeks[index] = _weeks_to_move(column, real[index], synthetic[index])
        if index in weeks:
            rows = np.isfinite(column.ordinary(real[index])) & (weeks[index] != 0)
            cells[index, rows] = column.weeks_later(real[index, rows], weeks[index][rows])
    omitted: list[int] = []
    for index in in_order if weeks or any(is_beyond) else ():
        column, sources = table.columns[index], set(table.sources[index])
        # A column that is computed from a time, such as its month, no longer fits it.
        is_dated = (
            column.calendar or (is_beyond[index] and column.anchor is None) or bool(sources & weeks.keys())
        )
        if index not in weeks and (is_dated or column.anchor in omitted):
            omitted.append(index)
    cells[omitted] = OMITTED
    return Transposed(cells, sorted(weeks), sorted(omitted))


def _is_beyond(column: Column, cells: Floats) -> Mask:
    if not column.calendar and column.scale != "date":
        return np.zeros(len(cells), bool)
    (low, high), values = column.extent, column.ordinary(cells) if column.ordered else cells
    return np.isfinite(values) & ((values < low) | (values > high))


def _weeks_to_move(column: Column, cells: Floats, drawn: Floats) -> Floats:
    (low, high), outside = column.extent, _is_beyond(column, cells)
    known, aim = np.where(outside, cells, 0), np.nan_to_num(column.ordinary(drawn), nan=high)
    first, last = np.ceil((low - known) / WEEK), np.floor((high - known) / WEEK)
    return np.where(outside, np.round((aim - known) / WEEK).clip(first, last), 0)
