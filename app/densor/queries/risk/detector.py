"""Calibrated p-values for one model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from densor.queries.likelihood import Likelihood
from densor.queries.risk.curve import Curve, Floats
from densor.queries.risk.drift import Counts, Drift, Tally
from densor.schemas.layout import OMITTED, Cells, Encoded

SMALLEST_P_VALUE = 1e-300


class Fold(NamedTuple):
    """A density, the rows that it was fitted to, and normal rows that it has not seen."""

    likelihood: Likelihood
    train: Cells
    held_out: Cells


def _surprise(likelihood: Likelihood, encoded: Encoded, terms: Floats) -> Floats:
    counted = np.array([not variable.calendar for variable in likelihood.table.layout])
    surprise: Floats = -likelihood.by_column(terms * counted[:, None]) - encoded.offset
    return surprise


class Detector:
    """Ranks a record's score among those of held-out normal rows."""

    def __init__(self, likelihood: Likelihood, usual: Floats, curve: Curve, baseline: Counts) -> None:
        self.likelihood, self.usual, self.curve = likelihood, usual, curve
        self.drift = Drift(likelihood.table, baseline)

    @classmethod
    def fit(cls, likelihood: Likelihood, train: Cells, folds: Sequence[Fold], seed: int) -> "Detector":
        pairs = [(fold.likelihood, likelihood.table.encode(fold.held_out)) for fold in folds]
        surprise = np.hstack([_surprise(own, encoded, own.terms(encoded)) for own, encoded in pairs])
        usual = surprise.mean(axis=1, keepdims=True)
        scores = (surprise - usual).sum(axis=0)
        curve = Curve.fit(scores)
        held_out = np.hstack([fold.held_out for fold in folds])
        return cls(
            likelihood, usual, curve, Tally(likelihood.table).count(held_out, 10 ** -curve.risk(scores))
        )

    def _excess(self, cells: Cells, encoded: Encoded, terms: Floats) -> Floats:
        excess: Floats = (_surprise(self.likelihood, encoded, terms) - self.usual) * (cells != OMITTED)
        return excess

    def assess(self, cells: Cells, encoded: Encoded, terms: Floats) -> tuple[Floats, Floats]:
        """Each record's p-value and risk. `terms` are the likelihood's terms for these records."""
        risk = self.curve.risk(self._excess(cells, encoded, terms).sum(axis=0))
        return np.maximum(10**-risk, SMALLEST_P_VALUE), risk

    def reasons(self, cells: Cells) -> list[list[dict[str, Any]]]:
        table = self.likelihood.table
        encoded = table.encode(cells)
        return [
            [
                {
                    "column": table.names[j],
                    "value": table.to_value(j, row[j]),
                    "expected": None,
                    "surprise": float(excess[j]),
                }
                for j in map(int, np.argsort(-excess)[:3])
                if excess[j] > 0
            ]
            for row, excess in zip(
                cells.T, self._excess(cells, encoded, self.likelihood.terms(encoded)).T, strict=True
            )
        ]

    def dump(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        arrays = {"usual": self.usual, "baseline": self.drift.baseline, **asdict(self.curve)}
        return {}, {name: torch.tensor(array.copy()) for name, array in arrays.items()}

    @classmethod
    def restore(
        cls, likelihood: Likelihood, document: dict[str, Any], tensors: Mapping[str, Tensor]
    ) -> "Detector":
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        usual, baseline = arrays.pop("usual"), arrays.pop("baseline")
        return cls(likelihood, usual, Curve(**arrays), baseline)
