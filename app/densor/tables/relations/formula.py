"""Arithmetic: equal columns, sums, differences, products and fixed rates."""

from collections.abc import Iterator
from functools import reduce
from typing import Literal

import numpy as np

from densor.schemas.layout import OMITTED, Cells, Floats
from densor.tables.relations.base import REAL_NOISE, Columns, Relation

Term = tuple[float, tuple[int, ...]]
"""A weight, and the columns that it multiplies."""

TIME_UNITS = {1: "seconds", 60: "minutes", 3600: "hours", 86_400: "days", 604_800: "weeks"}

_ALMOST_HALF = 0.499


def total(terms: tuple[Term, ...], columns: Columns, cells: Cells) -> tuple[Floats, Floats]:
    """The terms' sum, and the sum of their sizes. Both are NaN where a column has no value."""
    value, size = np.zeros((2, cells.shape[1]))
    with np.errstate(invalid="ignore", over="ignore"):
        for weight, factors in terms:
            term = reduce(
                np.multiply, (columns[index].ordinary(cells[index]) for index in factors), np.array(weight)
            )
            value, size = value + term, size + abs(term)
    is_finite = np.isfinite(size)
    return np.where(is_finite, value, np.nan), np.where(is_finite, size, np.nan)


class Formula(Relation):
    """result = rate * Σ terms + offset, rounded to the result's step."""

    kind: Literal["formula"] = "formula"
    terms: tuple[Term, ...]
    variants: tuple[tuple[float, float], ...] = ((1.0, 0.0),)
    """Each one's rate and offset."""
    rounding: Literal[-1, 0, 1] = 0
    """Down, to the nearest, or up."""

    @property
    def inputs(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(index for _, factors in self.terms for index in factors))

    def values(self, columns: Columns, cells: Cells) -> Floats:
        rates, offsets = np.array(self.variants).T[:, :, None]
        lean = self.rounding * _ALMOST_HALF * columns[self.result].step
        with np.errstate(over="ignore"):
            values = rates * total(self.terms, columns, cells)[0] + offsets + lean
        return np.where(np.isfinite(values), values, OMITTED)

    def tolerance(self, columns: Columns, cells: Cells) -> Floats | float:
        if columns[self.result].step:
            return super().tolerance(columns, cells)
        if any(columns[index].scale != "number" for index in self.inputs):
            # Times are exact, however large.
            return np.asarray(REAL_NOISE * (abs(cells[self.result]) + 1e-3))
        return REAL_NOISE * abs(self.variants[0][0]) * total(self.terms, columns, cells)[1]

    def describe(self, columns: Columns) -> str:
        rates, offsets = (sorted(set(values)) for values in zip(*self.variants, strict=True))
        text = " ".join(sorted(self._terms(columns), key=lambda term: term[0] == "-")).removeprefix("+ ")
        if self.terms[0][1] and columns[self.terms[0][1][0]].scale == "date":
            unit = f" in {TIME_UNITS[round(1 / abs(self.terms[0][0]))]}"
            text = " - ".join(columns[index].name for _, (index,) in sorted(self.terms, reverse=True)) + unit
        if rates != [1]:
            text = f"{_either(rates)} * {f'({text})' if len(self.terms) > 1 else text}"
        if offsets != [0]:
            text += f" + {_either(offsets)}".replace("+ -", "- ")
        return (
            f"{columns[self.result].name} = {text}"
            + {-1: ", rounded down", 0: "", 1: ", rounded up"}[self.rounding]
        )

    def _terms(self, columns: Columns) -> Iterator[str]:
        for weight, factors in self.terms:
            words = [f"{abs(weight):.6g}"] * (abs(weight) != 1) + [columns[index].name for index in factors]
            yield f"{'-' if weight < 0 else '+'} {' * '.join(words)}"


def _either(numbers: list[float]) -> str:
    text = " or ".join(f"{number:.6g}" for number in numbers)
    return f"({text})" if len(numbers) > 1 else text
