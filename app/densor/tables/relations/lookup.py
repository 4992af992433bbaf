"""Values that a label or a time fixes: a product's price, a postcode's city, a date's month."""

from functools import cached_property
from typing import Literal

import numpy as np

from densor.schemas.layout import OMITTED, Cells, Floats
from densor.tables.columns.time import DatePart, Time
from densor.tables.relations.base import Columns, Relation


class Lookup(Relation):
    kind: Literal["lookup"] = "lookup"
    key: int
    table: tuple[float | None, ...]
    """The result's cell for each kept label of the key; None is an empty cell."""

    @property
    def inputs(self) -> tuple[int, ...]:
        return (self.key,)

    @cached_property
    def cells(self) -> Floats:
        """The table, and then what a rare label, an empty key and an omitted one give."""
        return np.array([*self.table, OMITTED], np.float64)

    def values(self, columns: Columns, cells: Cells) -> Floats:
        return np.asarray(self.cells[np.fmin(cells[self.key], len(self.table)).astype(np.intp)][None])

    def tolerance(self, columns: Columns, cells: Cells) -> Floats | float:
        return super().tolerance(columns, cells) if columns[self.result].ordered else 0.0

    def describe(self, columns: Columns) -> str:
        return f"{columns[self.key].name} fixes {columns[self.result].name}"


class PartOfDate(Relation):
    kind: Literal["part of date"] = "part of date"
    time: int
    part: DatePart
    table: tuple[float, ...] = ()
    """The result's cell for each value of the part, from 0. A year needs none."""

    @property
    def inputs(self) -> tuple[int, ...]:
        return (self.time,)

    def values(self, columns: Columns, cells: Cells) -> Floats:
        time = columns[self.time]
        assert isinstance(time, Time)
        part = time.part_of(cells[self.time], self.part)
        if self.table:
            return np.asarray(
                np.array([*self.table, OMITTED])[np.fmin(part, len(self.table)).astype(np.intp)][None]
            )
        return np.where(np.isnan(part), OMITTED, part)[None]

    def describe(self, columns: Columns) -> str:
        return f"{columns[self.result].name} is the {self.part} of {columns[self.time].name}"
