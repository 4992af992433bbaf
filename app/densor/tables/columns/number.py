"""Numbers, on a step or real, with point masses. A cell is the number itself."""

import math
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from densor.schemas.errors import InputError
from densor.schemas.layout import NULL, Axis, Floats, Limit
from densor.tables.columns.base import Noise, PlainColumn, Spans, ends, polars_dtype, within
from densor.tables.columns.warp import Warp
from densor.tables.text.numbers import LARGEST, PLAIN, NumberSpelling
from densor.tables.text.spelling import shown

FLOAT_NOISE = 1.2e-7
"""The relative error of a value that has been through float32."""

EXACT_INTEGERS = 2.0**53
_TICKS = {"ms": 1e3, "us": 1e6, "ns": 1e9}


class Number(PlainColumn):
    """Class 0 is the continuous part, the next classes are the point masses, and the last may be "empty"."""

    kind: Literal["integer", "decimal", "real"]
    low: float
    high: float
    atoms: tuple[float, ...] = ()
    warp: Warp
    spelling: NumberSpelling = PLAIN
    margin: float = 0.25
    """How far past the trained range, in z, the network extrapolates. Further out it could find that an
    absurd value explains the rest of an odd record, and a conditional would then expect that value."""

    @property
    def classes(self) -> int:
        return 1 + len(self.atoms) + self.nullable

    @property
    def trained_range(self) -> tuple[float, float, float] | None:
        return None if self.calendar else (self.low, self.high, self.step)

    @property
    def atom_values(self) -> Floats:
        return np.array(self.atoms, dtype=np.float64)

    @cached_property
    def axis(self) -> Axis:
        edges = [self.to_z(self.atom_values + side * self.step) for side in (-0.5, 0.5)]
        centres = tuple(((edges[0] + edges[1]) / 2).tolist())
        low, high = self.to_z([self.low - self.step, self.high + self.step]).tolist()
        step, reach = self.step / self.warp.scale, (low - self.margin, high + self.margin)
        return Axis(self.warp.shift, self.warp.spread, 0.0, step, centres, reach)

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """What the training data's type can hold."""
        dtype = polars_dtype(self.dtype)
        if isinstance(dtype, pl.Decimal):
            top = 10.0 ** min((dtype.precision or 38) - dtype.scale, 15) - 10.0**-dtype.scale
            return -top, top
        if isinstance(dtype, pl.Duration):
            return -9e18 / _TICKS[dtype.time_unit], 9e18 / _TICKS[dtype.time_unit]
        if dtype.is_integer():
            limits = np.iinfo(str(dtype).lower().replace("128", "64"))
            return max(float(limits.min), -9e18), min(float(limits.max), 9e18)
        return (-3.4e38, 3.4e38) if dtype == pl.Float32 else (-LARGEST, LARGEST)

    def to_z(self, values: ArrayLike) -> Floats:
        return self.warp.forward(values)

    def from_z(self, z: ArrayLike) -> Floats:
        return self.snap(self.warp.inverse(z))

    def upper_edge(self, values: ArrayLike) -> Floats:
        """The z at which each value's cell ends."""
        return self.to_z(self.snap(np.asarray(values, np.float64)) + self.step / 2)

    @cached_property
    def _fraction(self) -> tuple[float, float]:
        numerator, denominator = Decimal(repr(self.step)).as_integer_ratio()
        return float(numerator), float(denominator)

    def snap(self, cells: Floats) -> Floats:
        """The nearest step, as the float that prints with the step's decimals."""
        if not self.step:
            return cells
        numerator, denominator = self._fraction
        inner = cells.clip(-self.step * EXACT_INTEGERS, self.step * EXACT_INTEGERS)
        return np.asarray(np.rint(inner / self.step) * numerator / denominator + (cells - inner))

    def parse(self, value: Any) -> float:
        if (type(value) is float or type(value) is int) and -LARGEST <= value <= LARGEST:
            return float(value)
        return self.spelling.parse(value)

    def parse_series(self, series: pl.Series) -> Floats:
        return self.spelling.parse_series(series)

    def suits(self, cell: float) -> bool:
        is_on_step = math.isclose(self.snap(np.array([cell]))[0], cell, rel_tol=FLOAT_NOISE)
        return is_on_step and self.low <= cell <= self.high

    def as_written(self, cell: float, sent: Any) -> Any:
        return super().as_written(cell, sent) if not cell % 1 or cell != cell else cell

    @property
    def takes(self) -> set[str]:
        return {"numbers"}

    def to_series(self, cells: Floats) -> pl.Series:
        dtype = polars_dtype(self.dtype)
        if isinstance(dtype, pl.Duration):
            cells = np.rint(cells * _TICKS[dtype.time_unit])
        return pl.Series(self.name, cells, nan_to_null=True).cast(dtype)

    def as_text(self, cells: Floats, examples: pl.Series, example_cells: Floats) -> pl.Series:
        fractions = examples.filter(example_cells % 1 > 0)
        has_comma = (
            fractions.str.contains(r",[^.,]*$").any() if len(fractions) else self.spelling.decimal == ","
        )
        return (
            super()
            .as_text(cells, examples, example_cells)
            .str.replace(".", "," if has_comma else ".", literal=True)
        )

    @cached_property
    def _is_integer(self) -> bool:
        return polars_dtype(self.dtype).is_integer()

    def to_values(self, cells: Floats) -> list[Any]:
        values = cells.tolist()
        if self._is_integer:
            return [None if value != value else round(value) for value in values]
        return [None if value != value else value for value in values]

    def decode(self, state: NDArray[np.int32], centre: Floats, spans: Spans | None, noise: Noise) -> Floats:
        values = self.from_z(centre)
        # Drawn in float32, a value can fall a hair outside the stretch that it was drawn from.
        spans = self.everything if spans is None or not len(spans) else spans
        nearest = (spans[:-1, 1] / 2 + spans[1:, 0] / 2).searchsorted(values) if len(spans) > 1 else 0
        values = values.clip(spans[nearest, 0], spans[nearest, 1])
        if self.classes == 1:
            return values
        return np.where(
            state == 0, values, np.array([NULL, *self.atoms, NULL])[np.minimum(state, len(self.atoms) + 1)]
        )

    @cached_property
    def everything(self) -> Spans:
        return self.span(-math.inf, math.inf)

    def span(self, low: float, high: float) -> Spans:
        edges = np.array([max(low, self.bounds[0]), min(high, self.bounds[1])])
        if self.step and edges[0] <= edges[1]:
            inward, nearest = np.array([self.step, -self.step]), self.snap(edges)
            noise = np.minimum(abs(edges) * FLOAT_NOISE, self.step / 100)
            edges = self.snap(nearest + inward * ((edges - nearest) * np.sign(inward) > noise))
        return edges[None] if edges[0] <= edges[1] else np.empty((0, 2))

    def between(self, low: Any, high: Any) -> Spans:
        return self.span(*ends(self, low, high))

    def exactly(self, value: Any) -> float:
        cell = np.array([self.parse(value)])
        nearest = self.snap(cell)
        is_possible = np.isclose(nearest, cell, FLOAT_NOISE, self.step * 1e-6) & within(
            self.everything, nearest
        )
        if not is_possible[0] and not np.isnan(cell[0]):
            rule = (
                f"multiples of {self.step:g}"
                if within(self.everything, nearest)[0]
                else "what its type can hold"
            )
            raise InputError(f"the column has only {rule}, unlike {shown(value)}", type="impossible")
        return float(nearest[0])

    @property
    def trained(self) -> Spans:
        return self.span(self.low, self.high)

    @property
    def extent(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def scale(self) -> str:
        return "number"

    def limits(self, spans: Spans, null: bool) -> list[Limit]:
        edges = spans + np.array([-self.step, self.step]) / 2
        edges = edges[edges[:, 0] < edges[:, 1]]
        if len(edges) > 1:
            apart = edges[1:, 0] - edges[:-1, 1] > self.step / 2
            edges = np.c_[edges[np.r_[True, apart], 0], edges[np.r_[apart, True], 1]]
        classes = np.r_[len(edges) > 0, within(spans, self.atom_values), [null] * self.nullable]
        intervals = tuple((low, high) for low, high in self.to_z(edges).tolist())
        return [Limit(classes.astype(np.float64), intervals or ((-math.inf, math.inf),))]

    def describe(self) -> dict[str, Any]:
        low, high, *atoms = self.to_values(np.array([self.low, self.high, *self.atoms]))
        return super().describe() | {"min": low, "max": high, "step": self.step, "point_masses": atoms}
