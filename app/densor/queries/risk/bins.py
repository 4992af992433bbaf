"""A fixed histogram for every variable."""

import numpy as np
from numpy.typing import NDArray

from densor.schemas.layout import Encoded, Layout

PER_UNIT = 4
REACH = 4
NUMBER_BINS = 2 * REACH * PER_UNIT


class Bins:
    """A variable's bins are "absent", its classes and, for a number, equal stretches of z in place of class 0.

    The edges follow from the layout alone, so they reveal no training value.
    """

    def __init__(self, layout: Layout) -> None:
        sizes = [1 + variable.classes + (NUMBER_BINS if variable.number else 0) for variable in layout]
        self.edges = np.cumsum([0, *sizes])
        self.size = int(self.edges[-1])
        self.numbers = np.flatnonzero([variable.number is not None for variable in layout])

    def of(self, encoded: Encoded) -> NDArray[np.intp]:
        """Each value's bin, shaped (variables, rows)."""
        bins: NDArray[np.intp] = encoded.state + (self.edges[:-1, None] + 1)
        stretch = ((encoded.centre + REACH) * PER_UNIT).clip(0, NUMBER_BINS - 1).astype(np.intp)
        first = self.edges[self.numbers + 1, None] - NUMBER_BINS
        bins[self.numbers] = np.where(encoded.state[self.numbers] == 0, first + stretch, bins[self.numbers])
        return bins

    def count(self, encoded: Encoded) -> NDArray[np.int64]:
        return np.bincount(self.of(encoded).ravel(), minlength=self.size)

    def present(self, variable: int) -> slice:
        """A variable's bins, without "absent"."""
        return slice(self.edges[variable] + 1, self.edges[variable + 1])
