"""The rows that a detector is fitted to."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from densor.queries.likelihood import Likelihood
from densor.schemas.layout import Cells

Persons = NDArray[np.intp]
"""For each row, a number that the rows of one person share."""


class Fold(NamedTuple):
    """A density, the rows that it was fitted to in random order, and normal rows that it has not seen."""

    likelihood: Likelihood
    train: Cells
    held_out: Cells
    people: Persons | None = None
    """Of the training rows."""
    beside: Cells | None = None
    """Trained rows that were picked as the held-out ones were, and so clump as they do."""


class KnownAnomalies(NamedTuple):
    """Labelled rows, which no density has seen, and their share of all the rows in the training data."""

    cells: Cells
    rate: float
    people: Persons | None = None
    """Numbered as in the folds."""
    incidents: Persons | None = None
    """Of events: the entity in which they clump most, such as a skimmed terminal."""


def persons(people: Persons | None, rows: int) -> Persons:
    """In a table without people, every row is one."""
    return np.arange(rows) if people is None else people[:rows]
