"""A record's signals under one density."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from densor.anomaly.labels.classifier import Classifier
from densor.anomaly.rows import Fold
from densor.anomaly.signals.measures import Signals
from densor.engine.program import Array, Program
from densor.queries.likelihood import Likelihood
from densor.schemas.layout import OMITTED, Cells, Encoded, Floats

Named = dict[str, Floats]
"""Each signal's value for each row."""

BLOCK_ROWS = 128
"""The distances from all groups then stay in a core's cache."""


class _Scoring(nn.Module):
    def __init__(self, signals: Signals, classifier: Classifier | None) -> None:
        super().__init__()
        self.signals, self.classifier = signals, classifier
        self.names = (*signals.names, *(["resemblance"] if classifier else []))

    def forward(self, state: Tensor, *others: Tensor) -> Tensor:
        signals, points, mismatch = self.signals.forward(state, *others)
        if not self.classifier:
            return signals
        return torch.cat([signals, self.classifier(state, signals, points, mismatch)])


class Scorer:
    """Those of `Signals`, and two more.

    Novelty: the surprise, in nats, in what the network cannot see.
    Resemblance: how like the labelled anomalies a record is, if there were any.
    """

    def __init__(
        self, likelihood: Likelihood, signals: Signals, classifier: Classifier | None = None
    ) -> None:
        self.likelihood, self.signals = likelihood, signals
        self._scoring = _Scoring(signals, classifier)
        self._programs: dict[nn.Module, Program] = {}

    @classmethod
    def fit(cls, fold: Fold) -> "Scorer":
        return cls(fold.likelihood, Signals.fit(fold.likelihood.table, fold.train, fold.people))

    def dump(self) -> dict[str, Tensor]:
        return {name.removeprefix("signals."): tensor for name, tensor in self._scoring.state_dict().items()}

    @classmethod
    def restore(cls, likelihood: Likelihood, tensors: Mapping[str, Tensor]) -> "Scorer":
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for name, tensor in tensors.items():
            part, _, own_name = name.partition(".")
            parts[part][own_name] = tensor.cpu()
        classifier = Classifier(**parts["classifier"]) if "classifier" in parts else None
        return cls(likelihood, Signals.restore(likelihood.table.layout, parts), classifier)

    def __call__(self, encoded: Encoded, terms: Floats | None = None) -> Named:
        [values] = self._run(self._scoring, encoded, terms)
        signals = dict(zip(self._scoring.names, values, strict=True))
        signals["novelty"] = self.likelihood.table.novelty(encoded).sum(axis=0)
        return signals

    def of_cells(self, cells: Cells) -> Named:
        return self(self.likelihood.table.encode(cells))

    def of_partial(self, encoded: Encoded, terms: Floats | None = None) -> Named:
        """A network with one order is too slow on partial records to calibrate, so there it has no say."""
        if not self.likelihood.any_order:
            return self(encoded, np.zeros(encoded.state.shape)) | {
                "mismatch": np.zeros(encoded.state.shape[1])
            }
        return self(encoded, terms)

    def by_variable(self, encoded: Encoded, terms: Floats | None = None) -> Sequence[Array]:
        """Mismatch and extremity, before they are summed."""
        return self._run(self.signals.histograms, encoded, terms)

    def classifier_inputs(self, cells: Cells) -> list[Array]:
        encoded = self.likelihood.table.encode(cells)
        return [encoded.state, *self._run(self.signals, encoded)]

    def _run(self, module: nn.Module, encoded: Encoded, terms: Floats | None = None) -> Sequence[Array]:
        if module not in self._programs:
            table = self.likelihood.table
            blank = table.encode(np.full((len(table.columns), 2), OMITTED))
            examples = _inputs(blank, np.zeros(blank.state.shape))
            self._programs[module] = self.likelihood.runner.compile(module, examples, BLOCK_ROWS)
        return self._programs[module](
            *_inputs(encoded, self.likelihood.terms(encoded) if terms is None else terms)
        )


def _inputs(encoded: Encoded, terms: Floats) -> list[Array]:
    return [
        encoded.state,
        encoded.centre,
        encoded.width,
        encoded.log_measure,
        encoded.follows,
        terms.astype(np.float32),
    ]


def joined(parts: Sequence[Named]) -> Named:
    return {name: np.concatenate([part[name] for part in parts], dtype=float) for name in parts[0]}
