"""The columns that make a record unusual, each judged given all the others."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from densor.anomaly.scorer import Scorer
from densor.queries.typical import typical_values
from densor.schemas.layout import ABSENT, OMITTED, Cells, Encoded, Floats

Reason = dict[str, Any]

EVEN_SHARE = 0.1
MOST_REASONS = 5
MOST_SUSPECTS = {True: 48, False: 8}
"""Judging a column takes a pass of an any-order network, and importance sampling of any other."""
CELLS_AT_ONCE = 1 << 18


class Explainer:
    """A value's surprise is log q(value) - log p(value | the other columns).

    q is how a stray value would be distributed: mostly as its column is, and else evenly. So surprise
    has no units, and is high both for a value that is rare anywhere and for a common one that does not fit.
    """

    def __init__(self, scorer: Scorer) -> None:
        self.scorer, self.likelihood, self.table = scorer, scorer.likelihood, scorer.likelihood.table
        self.calendar = np.array([[variable.calendar] for variable in self.table.layout])
        self.bin_counts = np.diff(scorer.signals.histograms.bins.edges)[:, None] - 1

    def reasons(self, cells: Cells) -> list[list[Reason]]:
        """At least one for each record, most surprising first."""
        surprise = self.surprise(cells)
        ranked = np.argsort(-surprise, axis=0, kind="stable")[:MOST_REASONS]
        named = np.take_along_axis(surprise, ranked, axis=0) > 0
        named[0] = True
        found: dict[tuple[int, int], Reason] = {}
        for column in np.unique(ranked[named]).tolist():
            rows = np.flatnonzero((named & (ranked == column)).any(axis=0))
            for row, expected in zip(
                rows.tolist(), typical_values(self.likelihood, cells[:, rows], column), strict=True
            ):
                found[column, row] = {
                    "column": self.table.names[column],
                    "value": self.table.to_value(column, cells[column, row]),
                    "expected": self.table.to_value(column, expected),
                    "surprise": float(surprise[column, row]),
                }
        return [
            [found[column, row] for column in ranked[named[:, row], row].tolist()]
            for row in range(cells.shape[1])
        ]

    def surprise(self, cells: Cells) -> Floats:
        """Shaped (columns, rows). It is -inf for a column that is omitted, or too ordinary to be judged."""
        encoded = self.table.encode(cells)
        certain = np.where(cells == OMITTED, -np.inf, self.table.novelty(encoded) * self._never_seen(encoded))
        encoded = encoded._replace(
            state=np.where(self.calendar, ABSENT, encoded.state),
            centre=encoded.centre * ~self.calendar[self.likelihood.density.numbers],
            offset=np.zeros_like(encoded.offset),
        )
        stray = self.likelihood.by_column(self._log_stray(encoded))
        in_order = certain + stray - self.likelihood.by_column(self.likelihood.terms(encoded))
        if self.likelihood.density.network.prefix_only:
            return in_order
        surprise = np.full_like(in_order, -np.inf)
        suspects = np.argsort(-in_order, axis=0, kind="stable")[: MOST_SUSPECTS[self.likelihood.any_order]]
        pairs = np.stack([suspects.ravel(), np.tile(np.arange(cells.shape[1]), len(suspects))])
        pairs = pairs[:, np.isfinite(in_order[*pairs])]
        for columns, rows in np.array_split(pairs, pairs.shape[1] * len(cells) // CELLS_AT_ONCE + 1, axis=1):
            surprise[columns, rows] = self._given_the_rest(encoded.take(rows), stray[:, rows], columns)
        return np.asarray(surprise + certain)

    def _never_seen(self, encoded: Encoded) -> NDArray[np.bool_]:
        """Unseen values, less rare labels: their pool is a class, which the network judges like any other."""
        has_class = self.likelihood.by_column((encoded.state != ABSENT).astype(float)) > 0
        return np.asarray(encoded.unseen & ~(has_class & (encoded.offset < 0)))

    def _given_the_rest(self, encoded: Encoded, stray: Floats, columns: NDArray[np.intp]) -> Floats:
        target = self.table.affected[:, columns]
        return np.asarray(
            (stray * target).sum(axis=0) - self.likelihood.conditional(encoded, ~target, target).value
        )

    def _log_stray(self, encoded: Encoded) -> Floats:
        histograms = self.scorer.signals.histograms
        arrays = (torch.as_tensor(array, device=histograms.rarity.device) for array in encoded.inputs[:4])
        rarity, _, log_bin_share = (tensor.cpu().numpy() for tensor in histograms(*arrays))
        log_bin = np.log((1 - EVEN_SHARE) * np.exp(-rarity) + EVEN_SHARE / self.bin_counts)
        return np.where(encoded.state == ABSENT, 0, log_bin + log_bin_share)
