"""Puts imputed cells into the caller's own data, and changes nothing else in it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from densor.schemas.layout import Cells
from densor.tables.io.frames import as_records, to_polars, updated_like
from densor.tables.parser import Record
from densor.tables.stand_ins.base import Indices
from densor.tables.table import Table
from densor.tables.text.series import is_text

_EXAMPLES = 64


def filled_like(table: Table, data: Any, before: Cells, after: Cells) -> Any:
    """Records stay records, and a frame keeps its kind and its types where they can hold the values."""
    if (records := as_records(data)) is not None:
        filled = filled_records(table, records, before, after)
        return filled[0] if isinstance(data, dict) else filled
    frame = to_polars(data)
    return updated_like(data, frame, filled_frame(table, frame, before, after))


def filled_records(
    table: Table, records: Sequence[Record], before: Cells, after: Cells
) -> list[dict[str, Any]]:
    filled = [dict(record) for record in records]
    for _, index, rows in _gaps(table, table.names, before, after):
        name = table.names[index]
        for row, value in zip(rows.tolist(), table.columns[index].to_values(after[index, rows]), strict=True):
            record = filled[row]
            key = name if name in record else next(key for key in record if table.known_name(key) == name)
            record[key] = value
    return filled


def filled_frame(table: Table, frame: pl.DataFrame, before: Cells, after: Cells) -> pl.DataFrame:
    """A column's new type depends on its old one alone, so that the batches of a file agree."""
    frame = frame.clone()
    for place, index, rows in _gaps(table, frame.columns, before, after, also_full=True):
        series, column = frame.to_series(place), table.columns[index]
        values = column.to_series(after[index, rows])
        if is_text(series):
            known = np.flatnonzero(np.isfinite(before[index]))[:_EXAMPLES]
            dtype = pl.Categorical if series.dtype == pl.Enum else series.dtype
            series = series.cast(pl.String)
            values = column.as_text(after[index, rows], series.gather(known), before[index, known])
        elif (
            series.dtype == pl.Null
            or is_text(values)
            or (series.dtype.is_integer() and not values.dtype.is_integer())
        ):
            series = series.cast(dtype := values.dtype)
        else:
            dtype = series.dtype
        places = np.arange(len(series))
        places[rows] = np.arange(len(rows)) + len(series)
        frame.replace_column(place, pl.concat([series, values.cast(series.dtype)]).gather(places).cast(dtype))
    return frame


def _gaps(
    table: Table, names: Sequence[str], before: Cells, after: Cells, also_full: bool = False
) -> Iterator[tuple[int, int, Indices]]:
    """A column's place among `names` and in the table, and its filled rows."""
    is_filled = np.isnan(before) & np.isfinite(after)
    for place, index in table.places_of(names).items():
        if len(rows := np.flatnonzero(is_filled[index])) or also_full:
            yield place, index, rows
