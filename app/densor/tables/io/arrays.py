"""NumPy arrays as frames, and back."""

from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from densor.schemas.errors import InputError
from densor.tables.io.sheets import check_width

IMAGE = "image"


def from_numpy(array: NDArray[Any]) -> pl.DataFrame:
    """Columns x0, x1, ... with NaN as an empty cell; three or four axes make one column of images."""
    if array.dtype.names:
        return pl.DataFrame([from_array(name, array[name]) for name in array.dtype.names])
    if array.ndim in (3, 4):
        return pl.DataFrame([pl.Series(IMAGE, _native(array))])
    if array.ndim not in (1, 2):
        raise InputError(f"expected (rows, columns) or (rows, height, width[, channels]), got {array.shape}")
    columns = array.T if array.ndim == 2 else array[None]
    check_width(len(columns))
    return pl.DataFrame([from_array(f"x{index}", column) for index, column in enumerate(columns)])


def _native(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind in "cV":
        raise InputError(f"cannot model values of type {array.dtype}")
    return np.ascontiguousarray(
        array, np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("=")
    )


def from_array(name: str, values: NDArray[Any]) -> pl.Series:
    if values.dtype.kind in "cV":
        raise InputError(f"column {name!r} holds values of type {values.dtype}, which cannot be modelled")
    if values.dtype == object:
        return from_objects(name, [None if value != value else value for value in values])
    return pl.Series(name, _native(values), nan_to_null=True)


def from_objects(name: str, values: list[Any]) -> pl.Series:
    """Values of mixed or foreign types become text, which the column's kind then reads."""
    types = set(map(type, values)) - {type(None)}
    if types == {Decimal} and not all(value is None or value.is_finite() for value in values):
        return pl.Series(name, [None if value is None else float(value) for value in values]).fill_nan(None)
    if len(types) <= 1 or types == {int, float}:
        with suppress(TypeError, ValueError, OverflowError, RuntimeError, pl.exceptions.PolarsError):
            series = pl.Series(name, values, pl.Float64 if len(types) > 1 else None, strict=False)
            nulls = series.null_count()
            if series.dtype != pl.Object and (not nulls or nulls == sum(value is None for value in values)):
                return series
    return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)


def to_matrix(frame: pl.DataFrame) -> NDArray[Any]:
    """The reverse of `from_numpy`."""
    if frame.width == 1 and frame.dtypes[0] == pl.Array:
        return frame.to_series().to_numpy()
    return frame.to_numpy(order="c")
