"""Calibrated p-values for one model."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel
from torch import Tensor

from densor.anomaly.calibration.curve import Curve
from densor.anomaly.calibration.patterns import PatternCalibration
from densor.anomaly.calibration.scores import Combination, fairness
from densor.anomaly.drift import Clumping, Drift, DriftCounter
from densor.anomaly.labels.learning import check_enough, learn
from densor.anomaly.labels.probability import probability_curve
from densor.anomaly.reasons.explainer import Explainer
from densor.anomaly.rows import Fold, KnownAnomalies
from densor.anomaly.scorer import Named, Scorer, joined
from densor.anomaly.signals.ranges import OutOfRange, RangeTails
from densor.queries.likelihood import Likelihood
from densor.queries.scores import Reasons
from densor.schemas.layout import OMITTED, Cells, Encoded, Floats

SMALLEST_P_VALUE = 1e-300
SCORE_KNOTS = 512
COMPARED_ROWS = 2000
"""So many trained rows show how much the density flatters them."""
LABELLED_RANGE_WEIGHT = 0.25
"""A record just out of range should not pass the clear cases of a labelled kind."""


class Assessment(NamedTuple):
    p_value: Floats
    risk: Floats
    probability: Floats | None = None


class Calibration(BaseModel):
    """All that a detector stores besides tensors."""

    combination: Combination
    risk: Curve
    """From the score of a complete record."""
    tails: RangeTails
    probability: Curve | None = None
    """From the risk."""
    baseline: list[int]
    """What the drift report compares with."""
    clumping: Clumping = Clumping()
    anomalies: list[float] = []
    """The same counts of the known anomalies, for each normal row."""


class Detector:
    """Ranks a record's score among those of held-out normal rows."""

    def __init__(self, scorer: Scorer, calibration: Calibration) -> None:
        self.scorer, self.calibration, self.likelihood = scorer, calibration, scorer.likelihood
        table = self.likelihood.table
        self.drift = Drift(table, np.array(calibration.baseline), calibration.clumping, calibration.anomalies)
        self._patterns = PatternCalibration(scorer, calibration.combination)
        self._out_of_range = OutOfRange(table, calibration.tails)
        self._explainer = Explainer(scorer, self._risk, self._severity)
        self._matters = np.logical_or.reduce(table.affected & table.counted)[:, None]
        """The columns whose omission can change a signal."""

    @classmethod
    def fit(
        cls, final: Fold, folds: Sequence[Fold], seed: int, anomalies: KnownAnomalies | None = None
    ) -> "Detector":
        """A large table's only fold is `final`. A small one's `final` has seen every row."""
        if anomalies:
            check_enough(anomalies.cells.shape[1])
        table, scorer = final.likelihood.table, Scorer.fit(final)
        scorers = [
            (fold, scorer if fold.likelihood is final.likelihood else Scorer.fit(fold)) for fold in folds
        ]
        held_out = np.hstack([fold.held_out for fold in folds])
        signals = joined([own.of_cells(fold.held_out) for fold, own in scorers])
        fair = fairness(scorer.of_cells(final.train[:, :COMPARED_ROWS])["mismatch"], signals["mismatch"])
        if learned := anomalies and learn(final, scorer, scorers, anomalies, fair, seed):
            signals["resemblance"] = learned.held_out
            scorer = Scorer(final.likelihood, scorer.signals, learned.classifier)
        if len(folds) > 1:
            signals = _keep_ties(scorer, held_out, signals)
        rows_per_column = final.train.shape[1] / len(table.columns)
        combination = Combination.fit(signals, fair, scorer.signals.label_cost(), rows_per_column)
        curve = Curve.of_ranks(combination(signals), SCORE_KNOTS)
        risk = curve(combination(signals))
        counter = DriftCounter(table)
        baseline = counter.baseline(final, 10**-risk).tolist()
        clumping = Clumping.fit(counter, final, lambda cells: combination(scorer.of_cells(cells)))
        tails = RangeTails.fit(table, final.train, LABELLED_RANGE_WEIGHT if learned else 1)
        calibration = Calibration(
            combination=combination, risk=curve, tails=tails, baseline=baseline, clumping=clumping
        )
        if anomalies and learned:
            unseen = scorer.of_cells(learned.anomalies) | {"resemblance": learned.of_anomalies}
            of_anomalies = cls(scorer, calibration).complete_risk(learned.anomalies, unseen)
            calibration.probability = probability_curve(risk, of_anomalies, anomalies.rate)
            known = counter.count(learned.anomalies, 10**-of_anomalies) / len(of_anomalies)
            calibration.anomalies = (known * anomalies.rate / (1 - anomalies.rate)).tolist()
        return cls(scorer, calibration)

    def assess(self, cells: Cells, encoded: Encoded, terms: Floats) -> Assessment:
        """`terms` are the likelihood's terms for these records."""
        risk, probability = self._risk(cells, encoded, terms), self.calibration.probability
        return Assessment(
            np.maximum(10**-risk, SMALLEST_P_VALUE), risk, probability(risk) if probability else None
        )

    def reasons(self, cells: Cells) -> Reasons:
        """The change that lowers a record's risk most comes first. An ordinary record may have none."""
        return self._explainer.reasons(cells)

    def _risk(self, cells: Cells, encoded: Encoded | None = None, terms: Floats | None = None) -> Floats:
        encoded, omitted = encoded or self.likelihood.table.encode(cells), cells == OMITTED
        if not np.count_nonzero(omitted) or not (is_partial := (omitted & self._matters).any(axis=0)).any():
            return self.complete_risk(cells, self.scorer(encoded, terms))
        if is_partial.all():
            signals = self.scorer.of_partial(encoded, terms)
            return self._patterns.risk(signals, omitted & self._matters) + self._out_of_range.risk(cells)
        risk = np.empty(len(is_partial))
        for rows in (is_partial, ~is_partial):
            risk[rows] = self._risk(
                cells[:, rows], encoded.take(rows), None if terms is None else terms[:, rows]
            )
        return risk

    def complete_risk(self, cells: Cells, signals: Named) -> Floats:
        return self.calibration.risk(self.calibration.combination(signals)) + self._out_of_range.risk(cells)

    def _severity(self, cells: Cells) -> Floats:
        return self.calibration.combination(self.scorer.of_cells(cells)) + self._out_of_range.risk(cells)

    def warm(self) -> None:
        """Prepares for partial records and for reasons."""
        encoded = self.likelihood.table.encode(self._patterns.reference().cells[:, :2])
        self.scorer.by_variable(encoded)

    def dump(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        return self.calibration.model_dump(), self.scorer.dump()

    @classmethod
    def restore(
        cls, likelihood: Likelihood, document: Mapping[str, Any], tensors: Mapping[str, Tensor]
    ) -> "Detector":
        return cls(Scorer.restore(likelihood, tensors), Calibration.model_validate(document))


def _keep_ties(scorer: Scorer, held_out: Cells, signals: Named) -> Named:
    """Each fold scores a repeated row a little differently, and the final model may outdo them all. It would
    then flag every repeat, so such rows count as at least as unusual as the final model finds them.
    """
    counted = np.nan_to_num(held_out[scorer.likelihood.table.counted[:, 0]], nan=OMITTED)
    _, kind, counts = np.unique(counted, axis=1, return_inverse=True, return_counts=True)
    final = scorer.of_cells(held_out)
    return {
        name: np.where(counts[kind] > 1, np.maximum(own, final[name]), own) for name, own in signals.items()
    }
