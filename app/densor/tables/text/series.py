"""Reading a whole column with a parser of single values."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from densor.schemas.errors import InputError
from densor.schemas.layout import Floats


def is_flat(series: pl.Series) -> bool:
    return not series.dtype.is_nested() and series.dtype not in (pl.Binary, pl.Object)


def is_text(series: pl.Series) -> bool:
    return series.dtype in (pl.String, pl.Categorical, pl.Enum)


def parse_distinct(series: pl.Series, parse: Callable[[Any], float], known: Floats | None = None) -> Floats:
    """Fills in the cells that `known` has as NaN, with one call of `parse` for each distinct value."""
    series = series.fill_nan(None) if series.dtype.is_float() else series
    cells = np.full(len(series), np.nan) if known is None else known
    open_rows = np.isnan(cells)
    if np.count_nonzero(open_rows) == series.null_count():
        return cells
    rows = np.flatnonzero(open_rows & series.is_not_null().to_numpy())
    values = series.gather(rows)
    firsts = values.arg_unique()
    distinct, parsed = values.gather(firsts), []
    for first, value in zip(firsts, distinct.to_list(), strict=True):
        try:
            parsed.append(parse(value))
        except InputError as error:
            raise InputError(error.msg, ("records", int(rows[first]), series.name), error.type) from None
    cells = np.array(cells)
    cells[rows] = values.replace_strict(distinct, pl.Series(parsed, dtype=pl.Float64)).to_numpy()
    return cells
