"""What every relation and every invariant has. Both name columns by their place in the table."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from densor.schemas.frozen import Frozen
from densor.schemas.layout import OMITTED, Cells, Floats, Mask
from densor.tables.columns.base import Column, Noise

Columns = Sequence[Column]

REAL_NOISE = 1e-6
"""A real result equals its formula to this relative precision, which allows for sums in float32."""

_TIE = 1e-4
"""This near the middle of two steps, as a share of a step, the rounding may have gone either way."""


class Fact(Frozen):
    """Something that holds in all training rows, or in a `share` of those that it applies to."""

    result: int
    """The column to blame when it does not."""

    @property
    @abstractmethod
    def inputs(self) -> tuple[int, ...]: ...

    @property
    def share(self) -> float:
        return 1.0

    @abstractmethod
    def broken(self, columns: Columns, cells: Cells) -> Mask: ...

    @abstractmethod
    def describe(self, columns: Columns) -> str: ...


class Relation(Fact):
    """A value that is computed from others. Its variants differ in a constant, as two rates of tax do."""

    shares: tuple[float, ...] = (1.0,)

    @property
    def share(self) -> float:
        return min(round(sum(self.shares), 9), 1.0)

    @abstractmethod
    def values(self, columns: Columns, cells: Cells) -> Floats:
        """(variants, rows), before rounding. `OMITTED` where an input has no value."""

    def tolerance(self, columns: Columns, cells: Cells) -> Floats | float:
        """How far a result may lie from the value."""
        step = columns[self.result].step
        return step * (0.5 + _TIE) if step else np.asarray(REAL_NOISE * abs(cells[self.result]))

    def matches(self, columns: Columns, cells: Cells, values: Floats | None = None) -> Floats:
        """(variants, rows): the chance that each variant gives the record's result."""
        values = self.values(columns, cells) if values is None else values
        result, step = cells[self.result], columns[self.result].step
        with np.errstate(invalid="ignore", over="ignore"):
            distance = abs(values - result)
            holds = (distance <= self.tolerance(columns, cells)) & np.isfinite(distance)
        holds = holds | (np.isnan(values) & np.isnan(result))
        return np.asarray(holds * (1 - 0.5 * (distance > step * (0.5 - _TIE))) if step else holds, np.float64)

    def broken(self, columns: Columns, cells: Cells) -> Mask:
        values = self.values(columns, cells)
        return self.unmatched(cells, values, self.matches(columns, cells, values))

    def unmatched(self, cells: Cells, values: Floats, matches: Floats) -> Mask:
        return np.asarray((values[0] != OMITTED) & (cells[self.result] != OMITTED) & ~matches.any(axis=0))

    def draw(self, columns: Columns, cells: Cells, variant: np.ndarray, noise: Noise) -> Floats:
        """Each row's result under its own variant."""
        values = np.take_along_axis(self.values(columns, cells), variant[None], 0)[0]
        column = columns[self.result]
        values = np.where(values == OMITTED, np.nan, values)
        return column.snap(values + np.sign(noise() - 0.5) * _TIE * column.step) if column.step else values
