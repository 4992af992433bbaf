"""From a score to a risk, -log10 of its p-value."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, PlainSerializer, PlainValidator

from densor.schemas.layout import Floats

StoredFloats = Annotated[
    Floats, PlainValidator(lambda x: np.array(x, float)), PlainSerializer(lambda x: x.tolist())
]

TIE = 1e-4
"""Scores this close are equal: the same record can round differently in another batch."""

SHORTEST_HALVING = 0.1
"""In the tail the p-value halves over a stretch of scores, which ties must not shrink to nothing."""

FAR = 1e30


class Curve(BaseModel):
    """The conformal p-value, (1 + normal scores at least as high) / (1 + normal scores).

    Between normal scores it is interpolated on the cautious side, so that rounding cannot make it jump.
    Above the highest it goes on as an exponential tail, so that risk keeps rising.
    """

    scores: StoredFloats
    risks: StoredFloats

    @classmethod
    def fit(cls, scores: Floats, most_knots: int, tail_rank: int = 1) -> "Curve":
        """The tail starts at the `tail_rank`-th highest score. The rest are thinned, least at the top."""
        count, ascending = len(scores), np.sort(scores)
        ranks = np.geomspace(count, tail_rank, most_knots).round().astype(int)
        knots = np.unique(ascending[count - ranks])
        risks = np.log10((count + 1) / (count + 1 - ascending.searchsorted(knots - TIE)))
        top = ascending[-int(count**0.5) - 1 :]
        halving = max(np.median(top) - top[0], SHORTEST_HALVING)
        return cls(scores=np.append(knots + TIE, FAR), risks=np.append(risks, FAR * np.log10(2) / halving))

    def risk(self, scores: Floats) -> Floats:
        return np.asarray(np.interp(scores, self.scores, self.risks))
