"""What a table and a density agree on: the variables, and the arrays that hold their values.

A column becomes one or more variables. Every variable is a choice among classes. In a variable that has a
`number`, class 0 means "a number follows", and the next classes are its point masses.
Rows are the last axis of every array.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

Cells = NDArray[np.float64]
"""Parsed records, shaped (columns, rows): a number, a category's code, `NULL` or `OMITTED`."""

NULL = np.nan
OMITTED = np.inf

ABSENT = -1
"""The state of a variable that the network neither sees nor scores."""

LOG_ZERO = -1e30
"""Stands for log 0 where an infinity would turn sums and gradients into NaN."""


@dataclass(frozen=True)
class Axis:
    """Where a number lies for the network: z = (asinh(u) - shift) / spread, with u the rescaled value.

    A stepped number has u = origin + k * step and fills the cell u ± step / 2; a real one has step 0.
    `atoms` are the cell centres, in z, of classes 1, 2, ...
    """

    shift: float = 0.0
    spread: float = 1.0
    origin: float = 0.0
    step: float = 0.0
    atoms: tuple[float, ...] = ()
    reach: tuple[float, float] = (-math.inf, math.inf)
    """Past these, in z, the number stops changing what is expected of the other columns."""


@dataclass(frozen=True)
class Variable:
    """One step of the autoregressive order."""

    column: int
    classes: int
    number: Axis | None = None
    absent_with: tuple[int, int] | None = None
    """An earlier variable, and the first of its classes (such as empty) that leave this one absent."""
    calendar: bool = False
    """A place in the calendar. It comes last in the order and never counts towards risk."""
    inputs: tuple[int, ...] = ()
    """The variables that a relation computes it from."""
    variants: tuple[float, ...] = ()
    """The share of training rows that follow each variant of that relation. Each is one further class."""
    valued: int = 0
    """How many of its first classes give a relation something to compute with."""
    hints: tuple[tuple[float, ...], ...] = ()
    """For each class, further features: those of the columns that it looks up."""
    place: tuple[int, int, int] | None = None
    """A pixel's row, column and channel."""


Layout = tuple[Variable, ...]


class Encoded(NamedTuple):
    """Records as a density takes them. "Numbers" counts the variables that have one, in layout order."""

    state: NDArray[np.int32]
    """(variables, rows): the class, or `ABSENT`."""
    centre: NDArray[np.float32]
    """(numbers, rows): the middle of the value's cell in z; 0 where there is no value."""
    width: NDArray[np.float32]
    """(numbers, rows): the cell's width in z; 0 for a real number."""
    log_measure: NDArray[np.float32]
    """(numbers, rows): turns a mean density in z into the data's units.

    It is log(width) for a step and log(dz/dvalue) for a real. It is `LOG_ZERO` for an empty cell and for
    a real column's point mass, which the continuous part cannot produce.
    """
    follows: NDArray[np.float32]
    """(variants, rows): above 0 where a value is what that variant of its relation gives.

    It is the variant's chance of giving this value, over the share that `offset` will count.
    """
    offset: NDArray[np.float64]
    """(columns, rows): the part of each column's log-probability that needs no network; 0 if omitted."""
    unseen: NDArray[np.bool_]
    """(columns, rows): values of a sort that training never showed."""
    broken: NDArray[np.bool_]
    """(relations and invariants, rows): those that apply to a record, and do not hold in it."""
    excess: NDArray[np.float64]
    """(summaries of history, rows): the surprise, in nats, in how high each one is."""

    @property
    def inputs(self) -> tuple[NDArray[Any], ...]:
        """The arguments of a density, in its order."""
        return self.state, self.centre, self.width, self.log_measure, self.follows

    def take(self, rows: slice | NDArray[Any]) -> "Encoded":
        return Encoded._make(array[:, rows] for array in self)


class Limit(NamedTuple):
    """The part of one variable that a condition allows."""

    classes: NDArray[np.float64]
    """The allowed share of each class, from 0 to 1."""
    intervals: tuple[tuple[float, float], ...] = ((-np.inf, np.inf),)
    """For class 0 of a number: disjoint, ascending stretches of z, which end on cell edges."""
    skipped: int | None = None
    """A class that plain draws pass over, as if the model lacked it."""
