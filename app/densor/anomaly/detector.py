"""Calibrated p-values for one model."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from densor.anomaly.bins import Counts
from densor.anomaly.calibration import Calibration, independence
from densor.anomaly.drift import Drift, DriftCounter
from densor.anomaly.partial import PartialCalibration
from densor.anomaly.reach import Reach
from densor.anomaly.reasons import Explainer, Reason
from densor.anomaly.scorer import Scorer
from densor.anomaly.signals import Signals
from densor.queries.likelihood import Likelihood
from densor.schemas.layout import ABSENT, OMITTED, Cells, Encoded, Floats, Mask

SMALLEST_P_VALUE = 1e-300
MOST_MASKED_ROWS, MOST_MASKED_CELLS, MASKS_PER_ROW = 40_000, 1 << 21, 30


class Fold(NamedTuple):
    """A density, the rows that it was fitted to, and normal rows that it has not seen."""

    likelihood: Likelihood
    train: Cells
    held_out: Cells
    people: NDArray[np.intp] | None = None
    """For each training row, a number that the rows of one person share."""


class KnownAnomalies(NamedTuple):
    """Labelled rows, which no density has seen, and their share of all the rows in the training data."""

    cells: Cells
    rate: float


class Assessment(NamedTuple):
    p_value: Floats
    risk: Floats
    probability: Floats | None = None


class Detector:
    """Ranks a record's signals among those of held-out normal rows."""

    def __init__(
        self, scorer: Scorer, complete: Calibration, partial: PartialCalibration, baseline: Counts
    ) -> None:
        self.scorer, self.complete, self.partial = scorer, complete, partial
        self.likelihood = scorer.likelihood
        self._reach, self._explainer = Reach(scorer.likelihood.table), Explainer(scorer)
        self.drift = Drift(scorer.likelihood.table, baseline)

    @classmethod
    def fit(
        cls, final: Fold, folds: Sequence[Fold], seed: int, anomalies: KnownAnomalies | None = None
    ) -> "Detector":
        """A large table's only fold is `final`. A small one's `final` has seen every row."""
        likelihood = final.likelihood
        scorer = Scorer.fit(likelihood, final.train)
        scorers = [
            scorer if fold.likelihood is likelihood else Scorer.fit(fold.likelihood, fold.train)
            for fold in folds
        ]
        held_out = np.hstack([fold.held_out for fold in folds])
        signals = np.hstack([own.of_cells(fold.held_out) for own, fold in zip(scorers, folds, strict=True)])
        if scorers != [scorer]:
            signals = _keep_ties(scorer, held_out, signals)
        weight = independence(signals, len(likelihood.table.layout))
        complete = Calibration.fit(signals, weight)
        baseline = DriftCounter(likelihood.table).count(held_out, 10 ** -complete.risk(signals))
        rng = np.random.default_rng(seed)
        masked = [
            _masked(own, fold.held_out, len(folds), rng) for own, fold in zip(scorers, folds, strict=True)
        ]
        signals, present = (np.hstack(arrays) for arrays in zip(*masked, strict=True))
        return cls(scorer, complete, PartialCalibration.fit(signals, present, weight), baseline)

    def assess(self, cells: Cells, encoded: Encoded, terms: Floats) -> Assessment:
        """Each record's p-value and risk. `terms` are the likelihood's terms for these records."""
        signals = self.scorer(encoded, terms)
        risk = self.complete.risk(signals)
        if (rows := (cells == OMITTED).any(axis=0)).any():
            present = encoded.state[:, rows] != ABSENT
            risk[rows] = self.partial.risk(self.scorer.for_partial(signals[:, rows]), present)
        risk += self._reach.risk(cells)
        return Assessment(np.maximum(10**-risk, SMALLEST_P_VALUE), risk)

    def reasons(self, cells: Cells) -> list[list[Reason]]:
        return self._explainer.reasons(cells)

    def surprise(self, encoded: Encoded) -> Floats:
        """How unlikely each variable's bin is, in nats: the more of that in its column and in this record."""
        likelihood, histograms = self.likelihood, self.scorer.signals.histograms
        arrays = (torch.as_tensor(array, device=histograms.rarity.device) for array in encoded.inputs[:4])
        rarity, _, log_bin_share = (tensor.cpu().numpy() for tensor in histograms(*arrays))
        surprise = np.maximum(rarity, log_bin_share - likelihood.terms(encoded))
        surprise += likelihood.table.novelty(encoded)[likelihood.owner]
        return np.asarray(surprise * histograms.counted.cpu().numpy())

    def dump(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        document = {
            "complete": self.complete.model_dump(),
            "partial": self.partial.model_dump(),
            "baseline": self.drift.baseline.tolist(),
        }
        return document, self.scorer.signals.state_dict()

    @classmethod
    def restore(
        cls, likelihood: Likelihood, document: Mapping[str, Any], tensors: Mapping[str, Tensor]
    ) -> "Detector":
        return cls(
            Scorer(likelihood, Signals.restore(likelihood.table.layout, tensors)),
            Calibration.model_validate(document["complete"]),
            PartialCalibration.model_validate(document["partial"]),
            np.array(document["baseline"]),
        )


def _keep_ties(scorer: Scorer, held_out: Cells, signals: Floats) -> Floats:
    """Each fold scores a repeated row a little differently, and the final model may outdo them all. It would
    then flag every repeat, so such rows count as at least as unusual as the final model finds them.
    """
    _, kind, counts = np.unique(
        np.nan_to_num(held_out, nan=OMITTED), axis=1, return_inverse=True, return_counts=True
    )
    return np.where(counts[kind] > 1, np.maximum(signals, scorer.of_cells(held_out)), signals)


def _masked(scorer: Scorer, held_out: Cells, folds: int, rng: np.random.Generator) -> tuple[Floats, Mask]:
    """The signals of held-out rows with random columns omitted, and the variables that are left."""
    columns, rows = held_out.shape
    count = min(MASKS_PER_ROW * rows, min(MOST_MASKED_ROWS, MOST_MASKED_CELLS // columns) // folds)
    kept = rng.integers(1, max(columns, 2), count)
    observed = np.arange(columns)[:, None] < kept
    if not scorer.likelihood.density.network.prefix_only:
        observed = rng.permuted(observed, axis=0)
    encoded = scorer.likelihood.table.encode(
        np.where(observed, held_out[:, np.arange(count) % rows], OMITTED)
    )
    return scorer.of_partial(encoded), encoded.state != ABSENT
