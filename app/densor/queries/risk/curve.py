"""From a score to a p-value."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MOST_KNOTS = 4096
TIE = 1e-4
"""Scores this close are equal: the same record can round differently in another batch."""


@dataclass(frozen=True)
class Curve:
    """The conformal p-value, (1 + normal scores at least as high) / (1 + normal scores).

    Above the highest normal score it goes on as an exponential tail, so that risk keeps rising.
    """

    knots: Floats
    """Normal scores, ascending. A long list is thinned, least where it is highest."""
    risks: Floats
    """-log10 p for a score up to each knot, then for one above them all."""
    tail_scale: Floats

    @classmethod
    def fit(cls, scores: Floats) -> "Curve":
        count, descending = len(scores), np.sort(scores)[::-1]
        ranks = np.unique(np.geomspace(1, count, MOST_KNOTS).round().astype(int)) - 1
        # A score between two kept knots takes the p-value of the lower end, which is the larger.
        at_least = np.append(0, np.append(ranks[1:], count))
        top = descending[: int(count**0.5) + 1]
        return cls(
            knots=descending[ranks][::-1] + TIE,
            risks=np.log10((count + 1) / (at_least[::-1] + 1)),
            tail_scale=np.array([max(top.mean() - top[-1], 0.25)]),
        )

    def risk(self, scores: Floats) -> Floats:
        beyond = np.maximum(scores - self.knots[-1], 0) / (self.tail_scale * np.log(10))
        return self.risks[self.knots.searchsorted(scores)] + beyond
