"""What reading a whole frame adds to reading single values."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from densor.schemas.errors import InputError
from densor.schemas.layout import Floats
from densor.tables.columns.base import is_flat, is_text
from densor.tables.conditions.regions import AnyColumn
from densor.tables.text.spelling import decimal_marks

_TELLING_ROWS = 1000


def as_written(columns: Sequence[AnyColumn], present: Mapping[int, pl.Series]) -> Sequence[AnyColumn]:
    """The columns, set to read 1.234 and 1,234 by this file's decimal mark if its other numbers show one."""
    numbers = {
        i: c for i, c in enumerate(columns) if c.sort == "number" and i in present and is_text(present[i])
    }
    if not numbers:
        return columns
    text = pl.concat([present[index].head(_TELLING_ROWS).cast(pl.String) for index in numbers])
    if all(c.thousands != "." for c in numbers.values()) and not text.str.contains(",", literal=True).any():
        return columns
    if len(marks := decimal_marks(text)) != 1:
        return columns
    thousands = "." if "," in marks else ","
    return [c.changed(thousands=thousands) if i in numbers else c for i, c in enumerate(columns)]


def parse_series(column: AnyColumn, series: pl.Series) -> Floats:
    if series.null_count() == len(series):
        return np.full(len(series), np.nan)
    if not is_flat(series):
        row = int(series.is_not_null().arg_true()[0])
        raise InputError(f"expected a single value, got {series.dtype}", ("records", row, column.name))
    return column.parse_series(series)
