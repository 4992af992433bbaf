"""The map from a number's own units to the axis that the network works on."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from densor.schemas.frozen import Frozen
from densor.schemas.layout import Floats
from densor.tables.text.numbers import LARGEST

NEAR = 1e100
"""Past this many scales, asinh(u) is log(2u), which does not overflow."""

_POINTS = 400
_NARROWEST_SPREAD = 0.15
_SCALES = 1e-150, 1e150
_AROUND_MEDIAN = (6, 3, 1.5, 0.7, 0.3, 0.1, 0.03)
_FROM_AN_END = (2, 1, 0.5, 0.2, 0.1, 0.03, 0.01)


class Warp(Frozen):
    """z = (asinh((value - loc) / scale) - shift) / spread: straight near `loc`, logarithmic far from it."""

    loc: float = 0.0
    scale: float = 1.0
    shift: float = 0.0
    spread: float = 1.0

    def forward(self, values: ArrayLike) -> Floats:
        values = np.asarray(values, dtype=np.float64)
        return (_asinh(values, self.loc, self.scale) - self.shift) / self.spread

    def inverse(self, z: ArrayLike) -> Floats:
        with np.errstate(over="ignore"):
            values = np.sinh(np.asarray(z, np.float64) * self.spread + self.shift) * self.scale + self.loc
        return np.asarray(values.clip(-LARGEST, LARGEST))

    @classmethod
    def fit(cls, values: Floats, weights: Floats, step: float) -> Self:
        """The candidate under which the sorted `values` look most Gaussian, whatever their unit."""
        running = weights.cumsum()
        points = values[running.searchsorted((np.arange(_POINTS) + 0.499) / _POINTS * running[-1])]
        locs, scales = _candidates(points.clip(-_SCALES[1], _SCALES[1]), step)
        warped = _asinh(points, locs[:, None], scales[:, None])
        cell = step / scales / np.cosh(np.median(warped, axis=1))
        spreads = np.sqrt(warped.var(axis=1) + cell**2 / 12 + 1e-12)
        log_slopes = -np.logaddexp(warped, -warped).mean(axis=1) - np.log(scales)
        # Of near equals the first wins, so that rounding never decides.
        best = np.argmax(log_slopes - np.log(spreads) - 1e-4 * np.arange(len(locs)))
        spread = max(spreads[best], _NARROWEST_SPREAD)
        return cls(loc=locs[best], scale=scales[best], shift=warped[best].mean(), spread=spread)


def _asinh(values: Floats, loc: float | Floats, scale: float | Floats) -> Floats:
    limit = NEAR * scale
    near = np.arcsinh((values.clip(-limit, limit) - loc) / scale)
    return np.asarray(near + np.sign(values) * (np.log(np.maximum(abs(values), limit)) - np.log(limit)))


def _candidates(points: Floats, step: float) -> tuple[Floats, Floats]:
    median = points[len(points) // 2]
    pairs = []
    for loc, factors in (median, _AROUND_MEDIAN), (points[0], _FROM_AN_END), (points[-1], _FROM_AN_END):
        distances = abs(points - loc)
        typical = np.median(distances[distances > 0]) if distances.any() else step or abs(loc) or 1.0
        pairs += [(loc, max(typical * factor, step, abs(loc) * 1e-15)) for factor in factors]
    locs, scales = np.array(pairs).T
    return locs, scales.clip(*_SCALES)
