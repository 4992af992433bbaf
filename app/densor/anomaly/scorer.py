"""A record's signals under one density."""

from functools import cached_property

import numpy as np

from densor.anomaly.curve import SHORTEST_HALVING
from densor.anomaly.signals import Signals
from densor.engine.program import Program
from densor.queries.likelihood import Likelihood
from densor.schemas.layout import OMITTED, Cells, Encoded, Floats

NOVELTY_SCALE = SHORTEST_HALVING / np.log(2)
"""Where normal rows show no novelty, this makes its p-value the probability that the table gives it."""


class Scorer:
    """The four signals of `Signals`, then novelty: the surprise in values that the network cannot see."""

    def __init__(self, likelihood: Likelihood, signals: Signals) -> None:
        self.likelihood, self.signals = likelihood, signals

    @classmethod
    def fit(cls, likelihood: Likelihood, train: Cells) -> "Scorer":
        return cls(likelihood, Signals.fit(likelihood.table.layout, likelihood.table.encode(train)))

    def __call__(self, encoded: Encoded, terms: Floats) -> Floats:
        [signals] = self._program(*encoded.inputs[:4], terms.astype(np.float32))
        return np.concatenate(
            [signals, NOVELTY_SCALE * self.likelihood.table.novelty(encoded).sum(axis=0, keepdims=True)]
        )

    def of_cells(self, cells: Cells) -> Floats:
        encoded = self.likelihood.table.encode(cells)
        return self(encoded, self.likelihood.terms(encoded))

    def of_partial(self, encoded: Encoded) -> Floats:
        """`for_partial` of these records' signals, without working out any terms that it would drop."""
        if self.likelihood.any_order:
            return self(encoded, self.likelihood.terms(encoded))
        return self.for_partial(self(encoded, np.zeros(encoded.state.shape)))

    def for_partial(self, signals: Floats) -> Floats:
        """A network with one order is too slow on partial records to calibrate, so its mismatch is 0."""
        return signals if self.likelihood.any_order else np.vstack([0 * signals[:1], signals[1:]])

    @cached_property
    def _program(self) -> Program:
        blank = self.likelihood.table.encode(np.full((len(self.likelihood.table.columns), 2), OMITTED))
        return self.likelihood.runner.compile(
            self.signals, [*blank.inputs[:4], blank.state.astype(np.float32)], block=128
        )
