"""What every column has."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from densor.schemas.errors import InputError
from densor.schemas.frozen import Frozen
from densor.schemas.layout import Axis, Floats, Limit
from densor.tables.stand_ins.base import Dice
from densor.tables.text.dialect import Spelling

Spans = NDArray[np.float64]
"""Disjoint, ascending stretches of cells, shaped (stretches, 2), with both ends included."""

Noise = Callable[[], Floats]
"""Gives a uniform random number for each row."""

DType = tuple[str | int | None, ...]
"""A polars type as its name and arguments."""

LOG_UNSEEN = float(np.log(1e-6))
"""The log-probability of a state that training never showed."""

PRIVACY_FLOOR = 5
"""So many people (or rows, in a table without people) must share a value before a model remembers it."""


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

    summary: Literal["context", "outcome"] | None = None
    """For a summary of history, whether the table's own columns are conditional on it or it on them."""
    anchor: int | None = None
    """The column that it is measured from."""
    spelling: Spelling | None = None
    """How training wrote the values that can be read in two ways, if this kind has such."""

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

    def suits(self, cell: float) -> bool:
        """Whether training could well have held this value."""
        return True

    def as_written(self, cell: float, sent: Any) -> Any:
        """A value for JSON that gives this cell again in any dialect."""
        return self.to_values(np.array([cell]))[0]

    @property
    @abstractmethod
    def takes(self) -> set[str] | None:
        """The sorts of value that it accepts, in words; None for any."""

    @abstractmethod
    def to_series(self, cells: Floats) -> pl.Series:
        """Cells in the training data's type."""

    def to_values(self, cells: Floats) -> list[Any]:
        """Cells as JSON takes them."""
        return self.to_series(cells).to_list()

    @abstractmethod
    def span(self, low: float, high: float) -> Spans:
        """The cells that this column can hold from `low` to `high`."""

    @abstractmethod
    def between(self, low: Any, high: Any) -> Spans:
        """The cells from one of a caller's values to another. None leaves that end open."""

    @abstractmethod
    def exactly(self, value: Any) -> float:
        """The cell of a value in a condition. One that no drawn record could show is an error."""

    @property
    @abstractmethod
    def trained(self) -> Spans | None:
        """The cells that samples keep to, or None where the model can produce no others."""

    @property
    def fillings(self) -> Spans:
        """The cells that may take the place of an empty one."""
        return self.span(*self.extent)

    def as_text(self, cells: Floats, examples: pl.Series, example_cells: Floats) -> pl.Series:
        """Cells written like some of a source's own values."""
        return pl.Series(self.name, self.to_values(cells), strict=False).cast(pl.String)

    @property
    @abstractmethod
    def parts(self) -> Sequence["PlainColumn"]:
        """One for each of its variables. The first says whether there is a value."""

    @abstractmethod
    def limits(self, spans: Spans, null: bool) -> list[Limit]:
        """For each part, at least every value that the spans touch."""

    @property
    def first_valueless(self) -> int | None:
        """From this class of the first part on, the other parts are absent."""
        return self.parts[0].null_class

    def split(self, cells: Floats, anchor: Floats) -> tuple[list[Floats], Floats | float]:
        """The cells of each part, and the log-probability of what the parts leave open."""
        return [cells], 0.0

    def join(self, parts: list[Floats], anchor: Floats, spans: Spans | None, noise: Noise) -> Floats:
        """The reverse of `split`, with what it leaves open drawn."""
        return parts[0]

    def ordinary(self, cells: Floats) -> Floats:
        """The cells as quantities to compare and compute with; NaN for any that is none."""
        return cells

    @property
    def scale(self) -> str | None:
        """Columns on one scale can be compared."""
        return None

    @property
    def extent(self) -> tuple[float, float]:
        """The least and the greatest cell in training."""
        return -np.inf, np.inf

    @property
    def shifts(self) -> Floats:
        """For a time that has a week, the moves that reach every other weekday and hour."""
        return np.empty(0)

    def contrast(self, cell: float, expected: float) -> tuple[str, str] | None:
        """The two in words, where their values would hide what differs."""
        return None

    def weeks_later(self, cells: Floats, weeks: Floats) -> Floats:
        """For a time, the same weekday and time of day so many weeks on."""
        raise NotImplementedError

    @property
    def cycles(self) -> dict[int, float]:
        """By their place among its parts, the seconds in which those that go round do so."""
        return {}

    @property
    def is_noisy(self) -> bool:
        """Whether its variables leave something open, which a draw must choose."""
        return False

    def rare_rows(self, cells: Floats) -> NDArray[np.int64]:
        """The drawn rows whose value was too rare to keep, and needs a stand-in."""
        return np.empty(0, np.int64)

    def stand_ins(self, dice: Dice) -> pl.Series:
        raise NotImplementedError

    def snap(self, cells: Floats) -> Floats:
        """The values that it can hold, in place of these."""
        return cells

    def to_mean(self, cell: float) -> Any:
        """A mean for JSON. Unlike a value, it need not be on the step."""
        return cell if cell == cell else None

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "kind": self.kind, "reason": self.reason, "nullable": self.nullable}


class PlainColumn(Column):
    """A column that is a single variable."""

    @property
    def parts(self) -> Sequence["PlainColumn"]:
        return [self]

    @property
    @abstractmethod
    def classes(self) -> int: ...

    @property
    def null_class(self) -> int | None:
        return self.classes - 1 if self.nullable else None

    @property
    def axis(self) -> Axis | None:
        return None

    @property
    def valued(self) -> int:
        """How many of its first classes stand for a value that is known."""
        return self.classes - self.nullable

    @abstractmethod
    def decode(self, state: NDArray[np.int32], centre: Floats, spans: Spans | None, noise: Noise) -> Floats:
        """A drawn variable as cells within the spans."""


def ends(column: Column, low: Any, high: Any) -> tuple[float, float]:
    first = -np.inf if low is None else column.parse(low)
    last = np.inf if high is None else column.parse(high)
    if np.isnan(first) or np.isnan(last):
        raise InputError("the ends of a range cannot be empty")
    return first, last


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


def within(spans: Spans, cells: Floats) -> NDArray[np.bool_]:
    if len(spans) == 1:
        return np.asarray((cells >= spans[0, 0]) & (cells <= spans[0, 1]))
    return np.asarray(spans[:, 0].searchsorted(cells, "right") > spans[:, 1].searchsorted(cells, "left"))
