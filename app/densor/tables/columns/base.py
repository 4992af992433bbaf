"""What every column has."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from densor.schemas.errors import InputError
from densor.schemas.layout import Floats

Spans = NDArray[np.float64]
"""Disjoint, ascending stretches of cells, shaped (stretches, 2), with both ends included."""

DType = tuple[str | int | None, ...]
"""A polars type as its name and arguments."""

LOG_UNSEEN = float(np.log(1e-6))
"""The log-probability of a state that training never showed."""

PRIVACY_FLOOR = 5
"""The fewest rows that must share a value before a model remembers it."""


class Frozen(BaseModel):
    """Pydantic's own copies and comparisons would take in cached properties. These use the fields alone."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def changed(self, **changes: Any) -> Self:
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | changes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.model_dump() == other.model_dump()


class Column(Frozen):
    """Turns raw values into cells and back."""

    name: str
    kind: str
    reason: str = ""
    dtype: DType = ("Float64",)
    nullable: bool = False
    """Whether training showed an empty cell."""
    step: float = 0.0
    """What its values are multiples of; 0 for a real number or a label."""
    calendar: bool = False
    """Whether it only moves with the calendar or the row order, so that new values are no surprise."""

    ordered: ClassVar[bool] = True
    """Whether its cells lie on a scale, with ranges and quantiles."""

    @property
    def unseen_share(self) -> float:
        """The share of training rows whose values were too rare to keep."""
        return 0.0

    @property
    def trained_range(self) -> tuple[float, float, float] | None:
        """The least value, the greatest and the step, where a value far outside them is suspect."""
        return None

    def as_feature(self, cells: Floats) -> pl.Series:
        """Cells for a classifier. Unlike `to_series`, it takes those that the training data's type cannot."""
        return pl.Series(self.name, cells, nan_to_null=True)

    @abstractmethod
    def parse(self, value: Any) -> float:
        """One value's cell. A value that does not belong here is an `InputError` without a location."""

    @abstractmethod
    def parse_series(self, series: pl.Series) -> Floats:
        """The same cells as `parse` gives, quickly."""

    @abstractmethod
    def to_series(self, cells: Floats) -> pl.Series:
        """Cells in the training data's type."""

    def to_values(self, cells: Floats) -> list[Any]:
        """Cells as JSON takes them."""
        return self.to_series(cells).to_list()

    @abstractmethod
    def span(self, low: float, high: float) -> Spans:
        """The cells that this column can hold from `low` to `high`."""

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "kind": self.kind, "reason": self.reason, "nullable": self.nullable}


def stored_dtype(dtype: pl.DataType) -> DType:
    if isinstance(dtype, pl.Datetime):
        return "Datetime", dtype.time_unit, dtype.time_zone
    if isinstance(dtype, pl.Duration):
        return "Duration", dtype.time_unit
    if isinstance(dtype, pl.Decimal):
        return "Decimal", dtype.precision, dtype.scale
    return ("Categorical" if dtype == pl.Enum else dtype.base_type().__name__,)


def polars_dtype(dtype: DType) -> pl.DataType:
    restored: pl.DataType = getattr(pl, str(dtype[0]))(*dtype[1:])
    return restored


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


def within(spans: Spans, cells: Floats) -> NDArray[np.bool_]:
    if len(spans) == 1:
        return np.asarray((cells >= spans[0, 0]) & (cells <= spans[0, 1]))
    return np.asarray(spans[:, 0].searchsorted(cells, "right") > spans[:, 1].searchsorted(cells, "left"))
