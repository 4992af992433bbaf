"""What flagging does at each alpha: to all rows, to normal ones, and to those known to be anomalies."""

from typing import NamedTuple

import numpy as np

from densor.evaluation.figures import Figure
from densor.schemas.layout import Floats, Mask
from densor.tables.labelling import ANOMALY, NORMAL, Verdicts

ALPHAS = (0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 0.0001)
USUAL_ALPHA = 0.01
ALERT_ROWS = 10_000

_RESAMPLES = 400


class AlphaLevel(NamedTuple):
    alpha: float
    alerts: Figure
    """For every `ALERT_ROWS` rows of the file."""
    false_alarms: Figure
    """The share of normal rows that are flagged."""
    precision: Figure | None
    """None without labels, or if nothing is flagged."""
    recall: Figure | None


class Detection(NamedTuple):
    rows: int
    anomalies: int
    auroc: Figure
    average_precision: Figure

    @property
    def rate(self) -> float:
        """The average precision of a random order."""
        return self.anomalies / self.rows


def alpha_level(alpha: float, p_value: Floats, labels: Verdicts) -> AlphaLevel:
    flagged = labels[p_value <= alpha]
    caught, false, anomalies, normal = (
        int((rows == label).sum()) for rows in (flagged, labels) for label in (ANOMALY, NORMAL)
    )
    return AlphaLevel(
        alpha,
        alerts=Figure.share(len(flagged), len(labels)).times(ALERT_ROWS),
        false_alarms=Figure.share(false, normal),
        precision=Figure.share(caught, caught + false) if anomalies and caught + false else None,
        recall=Figure.share(caught, anomalies) if anomalies else None,
    )


def detection(risk: Floats, is_anomaly: Mask, rng: np.random.Generator) -> Detection:
    """Rows are ranked by risk, which still differs where p-values have underflowed.

    The ranges come from a Bayesian bootstrap. As in Clopper and Pearson's interval, each end allows for one
    more anomaly, ranked last or first, so that a few well-ranked ones do not pass for certainty.
    """
    counts = _by_rank(risk, is_anomaly)
    ends = []
    for place, level in ((-1, 0.025), (0, 0.975)):
        doubted = counts.copy()
        doubted[0, place] += 1
        ends.append(np.quantile([_ranking(rng.gamma(doubted)) for _ in range(_RESAMPLES)], level, axis=0))
    auroc, precision = (
        Figure(value, min(float(low), value), max(float(high), value))
        for value, low, high in zip(_ranking(counts), *ends, strict=True)
    )
    return Detection(len(risk), int(is_anomaly.sum()), auroc, precision)


def _by_rank(risk: Floats, is_anomaly: Mask) -> Floats:
    """Anomalies and normal rows by rank, riskiest first, with an empty rank at each end.

    The normal rows between two anomalies share a rank, so a resample costs little however many they are.
    """
    levels = np.unique(-risk[is_anomaly])
    ranks = 1 + levels.searchsorted(-risk, "left") + levels.searchsorted(-risk, "right")
    sides = ranks[is_anomaly], ranks[~is_anomaly]
    return np.array([np.bincount(side, minlength=2 * len(levels) + 3) for side in sides], float)


def _ranking(counts: Floats) -> tuple[float, float]:
    """AUROC and average precision."""
    (anomalies, normal), (caught, false) = counts, counts.cumsum(axis=1)
    outranked = 1 - (false - normal / 2) / false[-1]
    precision = caught / np.maximum(caught + false, 1e-300)
    return float(anomalies @ outranked / caught[-1]), float(anomalies @ precision / caught[-1])
