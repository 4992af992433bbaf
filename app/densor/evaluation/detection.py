"""What flagging does at each alpha: to normal rows, and to rows known to be anomalies."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, roc_auc_score

from densor.schemas.layout import Floats

ALPHAS = (0.05, 0.01, 0.001)


class Flagged(NamedTuple):
    alpha: float
    rows: int
    share: float


class FalseAlarms(NamedTuple):
    rows: int
    flagged: list[Flagged]
    histogram: list[float]
    """The share of p-values in each twentieth of (0, 1]. It is flat if they hold."""


class Threshold(NamedTuple):
    alpha: float
    flagged: int
    precision: float | None
    """None if nothing is flagged."""
    recall: float


class Detection(NamedTuple):
    rows: int
    anomalies: int
    auroc: float
    average_precision: float
    thresholds: list[Threshold]


def calibration(p_value: Floats) -> FalseAlarms:
    rows = len(p_value)
    counts = {alpha: int((p_value <= alpha).sum()) for alpha in ALPHAS}
    histogram = np.histogram(p_value, bins=20, range=(0, 1))[0] / rows
    return FalseAlarms(
        rows, [Flagged(a, count, count / rows) for a, count in counts.items()], histogram.tolist()
    )


def detection(p_value: Floats, risk: Floats, is_anomaly: NDArray[np.bool_]) -> Detection:
    """Rows are ranked by risk, which still differs where p-values have underflowed."""
    return Detection(
        rows=len(risk),
        anomalies=int(is_anomaly.sum()),
        auroc=float(roc_auc_score(is_anomaly, risk)),
        average_precision=float(average_precision_score(is_anomaly, risk)),
        thresholds=[_threshold(alpha, p_value <= alpha, is_anomaly) for alpha in ALPHAS],
    )


def _threshold(alpha: float, flags: NDArray[np.bool_], is_anomaly: NDArray[np.bool_]) -> Threshold:
    flagged, caught = int(flags.sum()), int((flags & is_anomaly).sum())
    return Threshold(alpha, flagged, caught / flagged if flagged else None, caught / int(is_anomaly.sum()))
