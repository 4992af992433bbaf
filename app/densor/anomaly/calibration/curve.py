"""Rising functions, such as the one from a score to its risk."""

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
    """Straight between its knots, and level outside them."""

    x: StoredFloats
    y: StoredFloats

    def __call__(self, values: Floats) -> Floats:
        return np.interp(values, self.x, self.y)

    @classmethod
    def rising_on(cls, x: Floats, y: Floats, slope: float) -> "Curve":
        """Past the last knot it keeps this slope."""
        return cls(x=np.append(x, FAR), y=np.append(y, FAR * slope))

    @classmethod
    def of_ranks(cls, scores: Floats, most_knots: int, tail_rank: int = 1) -> "Curve":
        """Risk, -log10 of the p-value (1 + normal scores at least as high) / (1 + normal scores).

        Between normal scores it errs on the cautious side, so that rounding cannot make it jump. They are
        thinned, least at the top. From the `tail_rank`-th highest it goes on as an exponential tail.
        """
        count, ascending = len(scores), np.sort(scores).astype(float)
        ranks = np.rint(count * (tail_rank / count) ** np.linspace(0, 1, most_knots)).astype(int)
        knots = np.unique(ascending[count - ranks])
        risks = np.log10((count + 1) / (count + 1 - ascending.searchsorted(knots - TIE)))
        top = ascending[-int(count**0.5) - 1 :]
        halving = max((top[len(top) // 2] + top[(len(top) - 1) // 2]) / 2 - top[0], SHORTEST_HALVING)
        return cls.rising_on(knots + TIE, risks, np.log10(2) / halving)
