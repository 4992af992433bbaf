"""From a record's signals to one risk."""

import numpy as np
from pydantic import BaseModel

from densor.anomaly.curve import Curve
from densor.schemas.layout import Floats

MISMATCH, EXTREMITY, NOVELTY = 0, 1, -1
SIGNAL_KNOTS, SCORE_KNOTS = 24, 512
ORDINARY_MISMATCH, MISMATCH_WEIGHT = 1.0, 2.0
"""A low risk from mismatch is the network's noise. A high one must stand alone against three signals that
tend to agree, for it is often the only sign of one wrong value."""


class Calibration(BaseModel):
    """Each signal gets a risk of its own. Their Euclidean norm is ranked among that of normal rows.

    So one strong signal is enough, and agreement between weaker ones adds up.
    """

    signals: list[Curve]
    score: Curve

    @classmethod
    def fit(cls, signals: Floats, extremity_weight: float) -> "Calibration":
        # Curves that followed the highest few rows would flatter those rows, and so spoil the final ranks.
        tail_rank = int(signals.shape[1] ** 0.5)
        curves = [Curve.fit(signal, SIGNAL_KNOTS, tail_rank) for signal in signals]
        curves[MISMATCH].risks = MISMATCH_WEIGHT * np.maximum(curves[MISMATCH].risks - ORDINARY_MISMATCH, 0)
        curves[EXTREMITY].risks *= extremity_weight
        return cls(signals=curves, score=Curve.fit(_score(curves, signals), SCORE_KNOTS))

    def risk(self, signals: Floats) -> Floats:
        return self.score.risk(_score(self.signals, signals))


def independence(signals: Floats, variables: int) -> float:
    """The weight that extremity deserves, from 0 to 1.

    Its terms have a variance of about 1 each. If their sum varies more than that explains, the columns move
    together, and the sum counts one fact many times.
    """
    return float(np.sqrt(variables / max(signals[EXTREMITY].var(), variables)))


def _score(curves: list[Curve], signals: Floats) -> Floats:
    risks = [curve.risk(signal) for curve, signal in zip(curves, signals, strict=True)]
    return np.asarray(np.hypot.reduce(risks))
