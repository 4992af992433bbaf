"""The distribution of a number or a time for each of some rows, from its masses at and between knots."""

from typing import NamedTuple

import numpy as np

from densor.schemas.layout import LOG_ZERO, Floats
from densor.tables.columns.base import Spans
from densor.tables.columns.number import Number


class Knots(NamedTuple):
    """Arrays are (knots, rows), with values ascending. The masses sum to 1 with `null`."""

    values: Floats
    at: Floats
    before: Floats
    """The mass between each knot and the one before it."""
    null: Floats
    tilt: Floats | None = None
    """How much the log-density rises on the way from the knot before."""

    @classmethod
    def of_draws(cls, values: Floats, log_weight: Floats) -> "Knots":
        weights = np.exp(log_weight - log_weight.max(0).clip(min=LOG_ZERO))
        weights /= weights.sum(0).clip(min=1)
        is_empty = np.isnan(values)
        order = values.argsort(axis=0)
        values, at = (np.take_along_axis(array, order, 0) for array in (values, weights * ~is_empty))
        return cls(np.fmax.accumulate(values), at, np.zeros_like(at), (weights * is_empty).sum(0))

    @property
    def filled(self) -> Floats:
        """The mass of all values, or NaN if they have none."""
        total = (self.at + self.before).sum(0)
        return np.where(total > 0, total, np.nan)

    def cdf(self, values: Floats) -> Floats:
        """Exact at a knot. Like the quantiles and the mean, it describes a cell that is not empty."""
        return np.asarray(
            (((self.at + self.before) * (self.values <= values)).sum(0) / self.filled).clip(0, 1)
        )

    def probability(self, spans: Spans, null: bool) -> Floats:
        """Exact where the spans end on knots."""
        started = spans[:, 0].searchsorted(self.values, "right")
        ended = spans[:, 1].searchsorted(self.values, "left")
        is_inside = started > ended
        continues = is_inside & np.roll(is_inside, 1, 0) & (started == np.roll(started, 1, 0))
        return np.asarray(
            ((self.at * is_inside + self.before * continues).sum(0) + self.null * null).clip(0, 1)
        )

    def quantiles(self, levels: Floats, number: Number | None) -> Floats:
        """(levels, rows). Between knots the density is exponential on the `number`'s z axis."""
        up_to = (self.at + self.before).cumsum(0)
        wanted = levels[:, None] * up_to[-1]
        knot = (up_to[:, None] < wanted).sum(0).clip(max=len(up_to) - 1)
        rows = np.arange(up_to.shape[1])
        high, low = self.values[knot, rows], self.values[(knot - 1).clip(0), rows]
        if number is not None and self.tilt is not None:
            before, short = self.before[knot, rows], (up_to - self.at)[knot, rows] - wanted
            first, last = number.to_z([low + number.step / 2, high - number.step / 2])
            share = short.clip(0) / before.clip(min=short.clip(min=1e-300))
            tilt = self.tilt[knot, rows].clip(-30, 30) + 1e-9
            between = number.from_z(last + (last - first) * np.log1p(share * np.expm1(-tilt)) / tilt)
            high = np.where(short > 0, between.clip(low + number.step, high - number.step), high)
        return np.where(up_to[-1] > 0, high if number is None else number.snap(high), np.nan)

    def mean(self, low: float, high: float) -> Floats:
        """Of the value held to its trained range: with the tails unbounded, it need not exist otherwise."""
        values = np.nan_to_num(self.values).clip(low, high)
        middles = values / 2 + np.roll(values, 1, 0) / 2
        return np.asarray((self.at * values + self.before * middles).sum(0) / self.filled)
