"""From a risk to the chance that a record would be labelled."""

import numpy as np

from densor.anomaly.calibration.curve import Curve
from densor.anomaly.labels.boosting import logistic
from densor.schemas.layout import Floats

KNOTS = np.array([0, 0.25, 0.5, 1, 1.5, 2, 2.5, 3, 4, 6])
"""The log-odds bend at these risks, as far as the labels bear it out, and are level past the last."""
SLOPE_FREEDOM = 3.0
"""The common slope is penalised so many times less than a bend."""
SURE = 0.999


def probability_curve(normal: Floats, anomalies: Floats, rate: float) -> Curve:
    """Logistic regression on the risks of held-out rows, weighted to the labelled `rate`."""
    # Ranks stop at the highest normal row. New ones also lie beyond it, as the risk's own tail says.
    beyond = normal.max() + np.linspace(0.1, 4, 40)
    tail = 10.0 ** (normal.max() - beyond)
    shares = np.r_[np.ones(len(normal)), tail / tail.sum()] / (len(normal) + 1)
    importance = np.r_[shares * len(anomalies) * (1 - rate) / rate, np.ones(len(anomalies))]
    risks = np.r_[normal, beyond, anomalies]
    weights, intercept = logistic(_ramps(risks), np.arange(len(risks)) >= len(shares), 1.0, importance)
    grid = np.linspace(0, KNOTS[-1], 121)
    log_odds = np.maximum.accumulate(weights @ _ramps(grid) + intercept)
    return Curve(x=grid, y=np.minimum(1 / (1 + np.exp(-log_odds)), SURE))


def _ramps(risks: Floats) -> Floats:
    pieces = risks.clip(KNOTS[:-1, None], KNOTS[1:, None]) - KNOTS[:-1, None]
    return np.vstack([SLOPE_FREEDOM * pieces.sum(axis=0), 2 * pieces])
