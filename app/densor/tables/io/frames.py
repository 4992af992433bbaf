"""Takes a caller's table in as polars, and hands results back in the caller's kind of frame."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, Literal

import numpy as np
import polars as pl
import polars.selectors as cs
from numpy.typing import NDArray

from densor.schemas.errors import InputError
from densor.tables.io.arrays import IMAGE, from_array, from_numpy, from_objects, to_matrix
from densor.tables.io.forks import check_not_forked
from densor.tables.io.sheets import check_names
from densor.tables.io.sources import Source

FrameKind = Literal["polars", "pandas", "arrow", "numpy"]

_KINDS: dict[str, FrameKind] = {"pandas": "pandas", "pyarrow": "arrow", "numpy": "numpy"}


def kind_of(data: object) -> FrameKind:
    """Told from the class, so that no frame library is imported. Paths and records count as polars."""
    kind: type = type(data)
    return _kind_of_class(kind)


@cache
def _kind_of_class(kind: type) -> FrameKind:
    packages = (cls.__module__.partition(".")[0] for cls in kind.__mro__)
    return next((_KINDS[package] for package in packages if package in _KINDS), "polars")


def to_polars(data: Any) -> pl.DataFrame:
    """From pandas, polars, Arrow, NumPy, records, a dict of columns, a `Source`, or its addresses."""
    check_not_forked()
    if isinstance(data, pl.DataFrame):
        return data
    if isinstance(data, pl.LazyFrame):
        return data.collect()
    if isinstance(data, np.ndarray):
        return from_numpy(data)
    if (source := as_source(data)) is not None:
        return source.read()
    if kind_of(data) == "pandas":
        return _from_pandas(data if data.ndim == 2 else data.to_frame())
    if kind_of(data) == "arrow" or isinstance(data, pl.Series):
        return pl.DataFrame(data)
    if (records := as_records(data)) is not None:
        names = dict.fromkeys(name for record in records for name in record)
        return pl.DataFrame([from_objects(name, [record.get(name) for record in records]) for name in names])
    if isinstance(data, Mapping):
        return pl.DataFrame(data, strict=False)
    raise InputError(
        f"expected a data frame, an Arrow table, a NumPy array, records or a path, got {type(data).__name__}"
    )


def as_source(data: Any) -> Source | None:
    """For an address or a list of them; None for data in memory."""
    addresses = data if isinstance(data, list | tuple) and data else [data]
    if all(isinstance(address, str | os.PathLike) for address in addresses):
        return Source(*addresses)
    return data if isinstance(data, Source) else None


def as_records(data: Any) -> list[dict[str, Any]] | None:
    """A record or a list of them, as a list; None for other data. Unlike rows, records can omit a key."""
    if isinstance(data, dict) and (any(map(_is_one_value, data.values())) or _is_one_image(data)):
        return [data]
    if isinstance(data, list | tuple) and all(isinstance(record, dict) for record in data):
        return list(data)
    return None


def _is_one_value(value: Any) -> bool:
    return not isinstance(value, list | tuple) and np.ndim(value) == 0


def _is_one_image(record: dict[str, Any]) -> bool:
    image = record.get(IMAGE) if len(record) == 1 else None
    if isinstance(image, np.ndarray):
        return image.ndim in (2, 3)
    return isinstance(image, list | tuple) and not any(isinstance(row, str) for row in image)


def _from_pandas(frame: Any) -> pl.DataFrame:
    check_names([str(name) for name in frame.columns])
    return pl.DataFrame([_from_pandas_column(str(name), column) for name, column in frame.items()])


def _from_pandas_column(name: str, column: Any) -> pl.Series:
    import pandas

    match column.dtype:
        case np.dtype(kind="O"):
            return from_objects(name, column.to_numpy(na_value=None).tolist())
        case np.dtype(kind="b" | "i" | "u" | "f" | "c"):
            return from_array(name, column.to_numpy())
        case pandas.SparseDtype():
            return _from_pandas_column(name, pandas.Series(np.asarray(column)))
        case pandas.PeriodDtype():
            return _period_starts(name, column)
        case pandas.IntervalDtype():
            return _from_pandas_column(name, column.astype("category"))
        case pandas.CategoricalDtype():
            return _from_categorical(name, column)
    try:
        series = pl.Series(name, column)
    except (TypeError, ValueError, NotImplementedError, pl.exceptions.PolarsError):
        series = None
    if series is None or isinstance(series.dtype, pl.BaseExtension):  # Another library's own type.
        return _from_pandas_column(name, column.astype(object))
    return series


def _period_starts(name: str, column: Any) -> pl.Series:
    starts = pl.Series(name, column.dt.to_timestamp())
    return starts.dt.date() if column.dtype.freq.rule_code[0] in "DBWMQY" else starts


def _from_categorical(name: str, column: Any) -> pl.Series:
    """Text and intervals are labels. Numbers and times keep their type, which polars cannot categorise."""
    codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
    categories = column.cat.categories
    if categories.inferred_type != "interval":
        values = _from_pandas_column(name, categories.to_series())
        if values.dtype.is_temporal() or values.dtype.is_numeric() or values.dtype == pl.Boolean:
            return values.gather(codes)
    return pl.Series(name, list(map(str, categories)), pl.Categorical).gather(codes)


def frame_like(result: pl.DataFrame, like: Any) -> Any:
    """`like` is the caller's data, whose pandas index is kept, or a `FrameKind`.

    NumPy gets a matrix where the columns came from one, and otherwise an array with named fields.
    """
    is_kind = isinstance(like, str) and like in _KINDS.values()
    match like if is_kind else kind_of(like):
        case "pandas":
            frame = _to_pandas(result)
            return frame if is_kind else frame.set_axis(like.index)
        case "arrow":
            return result.to_arrow()
        case "numpy":
            is_matrix = all(
                name == IMAGE or (name[:1] == "x" and name[1:].isdigit()) for name in result.columns
            )
            return to_matrix(result) if is_matrix else result.to_numpy(structured=True)
        case _:
            return result


def updated_like(data: Any, before: pl.DataFrame, after: pl.DataFrame) -> Any:
    """The caller's data, which was read as `before`, with the cells that differ in `after`.

    A round trip would change pandas' own types, so only those cells are written.
    """
    if kind_of(data) != "pandas" or data.ndim != 2:
        return frame_like(after, data)
    result, columns = data.copy(), [column for _, column in data.items()]
    for place, (old, new) in enumerate(zip(before, after, strict=True)):
        if not old.equals(new):
            rows = new.ne_missing(old.cast(new.dtype, strict=False)).arg_true().to_numpy()
            result.isetitem(place, _with_values(columns[place], rows, new.gather(rows).to_list()))
    return result


def _with_values(column: Any, rows: NDArray[Any], values: list[Any]) -> Any:
    if hasattr(column, "cat"):
        column = column.cat.add_categories(
            [v for v in dict.fromkeys(values) if v not in column.cat.categories]
        )
    try:
        (result := column.copy()).iloc[rows] = values
    except (TypeError, ValueError):
        (result := column.astype(object)).iloc[rows] = values
        return result.infer_objects()
    return result


def _to_pandas(result: pl.DataFrame) -> Any:
    frame = result.to_pandas()
    # Beside an empty cell, pandas would turn integers into floats and lose the digits of long ones.
    for column in result.select(cs.integer(), cs.boolean()):
        if column.has_nulls():
            nullable = "boolean" if column.dtype == pl.Boolean else str(column.dtype)
            frame[column.name] = column.to_pandas(use_pyarrow_extension_array=True).astype(nullable)
    return frame


def vector_like(values: NDArray[Any], like: Any, name: str) -> Any:
    """One value a row, as the column type that goes with the caller's data."""
    match kind_of(like):
        case "pandas":
            import pandas

            return pandas.Series(values, index=like.index, name=name, copy=False)
        case "arrow":
            import pyarrow

            return pyarrow.array(values)
        case "numpy":
            return values
        case "polars":
            return pl.Series(name, values)


@contextmanager
def counting_from(first_row: int) -> Iterator[None]:
    """For work on a batch: an error then names the record's place in the whole table."""
    try:
        yield
    except InputError as error:
        match error.loc:
            case ("records", int(row), *rest):
                raise type(error)(error.msg, ("records", first_row + row, *rest), error.type) from None
        raise


def conditional_frame(results: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """Results shaped as /conditional gives them, as flat columns: `sex=female`, `mass.mean`, `mass.q0.05`."""
    return to_polars([_flat(result) for result in results])


def _flat(result: Mapping[str, Any]) -> dict[str, Any]:
    row = {key: value for key, value in result.items() if key != "targets"}
    for target, summary in result.get("targets", {}).items():
        for key, value in summary.items():
            if key == "probabilities":
                row |= {f"{target}={label}": share for label, share in value.items()}
            elif key == "quantiles":
                row |= {f"{target}.q{level}": point for level, point in value.items()}
            else:
                row[f"{target}.{key}"] = value
    return row
