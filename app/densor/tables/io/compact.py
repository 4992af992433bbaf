"""Holds a large text file in less memory: as text, a number takes two to four times the room."""

from collections.abc import Iterable

import polars as pl

from densor.tables.text.spelling import are_codes, decimal_marks, without_missing

ROOMY_CELLS = 10_000_000
"""A table up to this size stays as it was written."""

_TELLING_ROWS = 200


def concat_compactly(frames: Iterable[pl.DataFrame], roomy_cells: int = ROOMY_CELLS) -> pl.DataFrame:
    """A column that turns out to hold more than plain numbers is text again in the result."""
    parts, cells = [], 0
    for frame in frames:
        was_roomy, cells = cells <= roomy_cells, cells + frame.height * frame.width
        if cells <= roomy_cells:
            parts.append(frame)
        else:
            parts = [_compact(part) for part in parts] if was_roomy else parts
            parts.append(_compact(frame))
    return pl.concat(parts, how="vertical_relaxed", rechunk=False)


def _compact(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([_as_numbers(series) if series.dtype == pl.String else series for series in frame])


def _as_numbers(series: pl.Series) -> pl.Series:
    """Only text that can mean nothing else."""
    numbers = series.cast(pl.Float64, strict=False).fill_nan(None)
    if numbers.null_count() == len(series):
        return series if series.null_count() < len(series) else series.cast(pl.Null)
    text = series if numbers.null_count() == series.null_count() else without_missing(series)
    integers = text.cast(pl.Int64, strict=False)
    if integers.null_count() == text.null_count():
        return series if are_codes(text) else integers
    is_plain = numbers.null_count() == text.null_count() and not numbers.is_infinite().any()
    return numbers if is_plain and "." in decimal_marks(text.drop_nulls().head(_TELLING_ROWS)) else series
