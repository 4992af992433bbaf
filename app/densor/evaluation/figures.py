"""A measurement with its 95% sampling range: where it could lie, given other rows from the same source."""

import math
from typing import NamedTuple, Self

from densor.schemas.layout import Floats

Z = 1.96
"""95% of a normal distribution lies within so many standard deviations."""


class Figure(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def around(cls, value: float, error: float, least: float = -math.inf, most: float = math.inf) -> Self:
        return cls(value, max(value - Z * error, least), min(value + Z * error, most))

    @classmethod
    def mean(cls, values: Floats) -> Self:
        return cls.around(float(values.mean()), float(values.std(ddof=1)) / math.sqrt(len(values)))

    @classmethod
    def share(cls, count: float, total: float) -> Self:
        """Wilson's interval, which holds for a count of zero too."""
        centre = (count + Z**2 / 2) / (total + Z**2)
        reach = Z * math.sqrt(count * (total - count) / total + Z**2 / 4) / (total + Z**2)
        return cls(count / total, centre - reach if count else 0.0, centre + reach if count < total else 1.0)

    def times(self, factor: float) -> Self:
        return type(self)(*(factor * number for number in self))


def percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.01 else f"{share:.1%}"
