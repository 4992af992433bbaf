"""What every training row keeps to without any value following from it. Samples keep to it by rejection."""

from functools import reduce
from operator import or_
from typing import Literal

import numpy as np

from densor.schemas.layout import OMITTED, Cells, Mask
from densor.tables.columns import zones
from densor.tables.relations.base import Columns, Fact
from densor.tables.text.dates import DAY


class Order(Fact):
    """result <= bound. Orders come about by chance too, so breaking one adds nothing to a record's risk."""

    kind: Literal["order"] = "order"
    bound: int

    @property
    def inputs(self) -> tuple[int, ...]:
        return (self.bound,)

    def broken(self, columns: Columns, cells: Cells) -> Mask:
        left, right = (columns[index].ordinary(cells[index]) for index in (self.result, self.bound))
        return np.asarray((left > right) & (left != OMITTED))

    def describe(self, columns: Columns) -> str:
        return f"{columns[self.result].name} <= {columns[self.bound].name}"


class EmptyWhen(Fact):
    """The result is empty exactly when another column has one of some cells."""

    kind: Literal["empty when"] = "empty when"
    cause: int
    cells: tuple[float | None, ...]
    """None is an empty cell."""
    held: float = 1.0

    @property
    def inputs(self) -> tuple[int, ...]:
        return (self.cause,)

    @property
    def share(self) -> float:
        return self.held

    def broken(self, columns: Columns, cells: Cells) -> Mask:
        cause, result = cells[self.cause], cells[self.result]
        is_cause = reduce(or_, (np.isnan(cause) if cell is None else cause == cell for cell in self.cells))
        return np.asarray((is_cause != np.isnan(result)) & (cause != OMITTED) & (result != OMITTED))

    def describe(self, columns: Columns) -> str:
        cause = columns[self.cause]
        values = cause.to_values(np.array(self.cells, np.float64))
        words = ["empty" if value is None else str(value) for value in values[:5]]
        listed = " or ".join(words + ["..."] * (len(values) > 5))
        return f"{columns[self.result].name} is empty exactly when {cause.name} is {listed}"


class ValidDate(Fact):
    """The result is a day that exists in its month and, if there is one, its year."""

    kind: Literal["valid date"] = "valid date"
    month: int
    year: int | None = None

    @property
    def inputs(self) -> tuple[int, ...]:
        return (self.month,) if self.year is None else (self.month, self.year)

    def broken(self, columns: Columns, cells: Cells) -> Mask:
        day, month = (columns[index].ordinary(cells[index]) for index in (self.result, self.month))
        year = np.array(2000.0) if self.year is None else columns[self.year].ordinary(cells[self.year])
        # A leap year stands in for an unknown one, and a year of two digits keeps its place among them.
        year = np.where(np.isfinite(year), year, 2000).clip(0, 9999)
        months = (
            (np.where(year < 100, year + 2000, year) - 1970) * 12
            + np.where(np.isfinite(month), month, 1).clip(1, 12)
            - 1
        )
        days = (zones.day_in(months, 31) - zones.day_in(months, 1)) / DAY + 1
        return np.asarray((day > days) & (day != OMITTED))

    def describe(self, columns: Columns) -> str:
        return f"{', '.join(columns[index].name for index in (self.result, *self.inputs))} make a date"
