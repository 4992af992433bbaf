"""From a record's signals to one risk."""

import numpy as np
from pydantic import BaseModel

from densor.queries.likelihood import Floats
from densor.queries.risk.curve import Curve

LOG_WEIGHTS = np.log([[1.0], [1.0], [2.0], [1.0]])
"""Of rarity, mismatch, distance and novelty."""
SIGNAL_KNOTS, SCORE_KNOTS = 24, 512


class Calibration(BaseModel):
    """Each signal gets a p-value, and their weighted harmonic mean is ranked among that of normal rows.

    The harmonic mean follows the smallest p-value, so one strong signal is enough, and agreement adds to it.
    """

    signals: list[Curve]
    score: Curve

    @classmethod
    def fit(cls, signals: Floats) -> "Calibration":
        # Curves that followed the highest few rows would flatter those rows, and so spoil the final ranks.
        tail_rank = int(signals.shape[1] ** 0.5)
        curves = [Curve.fit(signal, SIGNAL_KNOTS, tail_rank) for signal in signals]
        return cls(signals=curves, score=Curve.fit(_score(curves, signals), SCORE_KNOTS))

    def risk(self, signals: Floats) -> Floats:
        return self.score.risk(_score(self.signals, signals))


def _score(curves: list[Curve], signals: Floats) -> Floats:
    risks = np.array([curve.risk(signal) for curve, signal in zip(curves, signals, strict=True)])
    return np.asarray(np.logaddexp.reduce(risks * np.log(10) + LOG_WEIGHTS))
