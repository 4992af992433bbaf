"""The queue for review: the most unusual rows, with each repeated pattern as one entry."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from densor.anomaly.bins import BIN_WIDTH, NUMBER_BINS
from densor.anomaly.detector import Detector
from densor.schemas.cancellation import checkpoint
from densor.schemas.layout import Cells, Floats, Mask

MOST_CANDIDATES, MOST_CANDIDATE_CELLS = 10_000, 1 << 20
"""They bound the work for one entry to a few milliseconds."""
AGREEING_SHARE = 2 / 3
"""Leaves room for a repeated payment to fall on another weekday and hour, but not for another payee too."""
FAR_TOLERANCE = 1 / 8
"""Far out, numbers agree within this share of their z. It takes over from a bin's width at z = 2."""


class QueueEntry(NamedTuple):
    rows: NDArray[np.intp]
    """Places among the rows that were offered, most unusual first."""

    @property
    def row(self) -> int:
        """The one that stands for them all."""
        return int(self.rows[0])

    @property
    def look_alikes(self) -> int:
        return len(self.rows) - 1


def candidate_count(columns: int) -> int:
    """How many of the most unusual rows `review_queue` looks at, so a long pass need keep no more."""
    return min(MOST_CANDIDATES, max(MOST_CANDIDATE_CELLS // columns, 256))


def review_queue(detector: Detector, cells: Cells, risk: Floats, size: int) -> list[QueueEntry]:
    """Up to `size` entries, most unusual first. Each takes in the less unusual rows that look like it."""
    order = np.argsort(-risk, kind="stable")[: candidate_count(len(cells))]
    likeness, left = _Likeness(detector, cells[:, order]), np.ones(len(order), bool)
    entries: list[QueueEntry] = []
    while left.any() and len(entries) < size:
        checkpoint()
        alike = left & likeness.to(int(left.argmax()))
        entries.append(QueueEntry(order[alike]))
        left &= ~alike
    return entries


class _Likeness:
    """Two rows look alike if they agree in the most surprising value of each, and in most of the surprise.

    As in record linkage, sharing a rare value says much, and differing in a common one says little.
    """

    def __init__(self, detector: Detector, cells: Cells) -> None:
        likelihood = detector.likelihood
        table, encoded = likelihood.table, likelihood.table.encode(cells)
        mismatch, extremity = detector.scorer.by_variable(encoded)
        # Less the odds of a stray value's bin, mismatch is -log of the chance of that bin in this record.
        self.surprise = np.maximum(mismatch + np.log(NUMBER_BINS), extremity, dtype=float)
        self.surprise += table.novelty(encoded)[likelihood.owner]
        self.surprise *= ~likelihood.calendar
        self.strongest = self.surprise.argmax(axis=0)
        # Labels can share a class, so they are compared by cell.
        is_label = np.array([[not table.columns[column].ordered] for column in likelihood.owner])
        self.classes = np.where(is_label, np.nan_to_num(cells[likelihood.owner], nan=-1), encoded.state)
        self.z = np.zeros(encoded.state.shape, np.float32)
        self.z[likelihood.density.numbers] = encoded.centre

    def to(self, row: int) -> Mask:
        z = self.z[:, [row]]
        differs = self.classes != self.classes[:, [row]]
        differs |= np.abs(self.z - z) > np.maximum(BIN_WIDTH, FAR_TOLERANCE * np.abs(z))
        surprise = self.surprise + self.surprise[:, [row]]
        differs &= surprise > 0
        mostly = (surprise * ~differs).sum(axis=0) >= AGREEING_SHARE * surprise.sum(axis=0)
        own_differs = np.take_along_axis(differs, self.strongest[None], axis=0)[0]
        return np.asarray(mostly & ~own_differs & ~differs[self.strongest[row]])
