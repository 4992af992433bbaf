"""What the joint believes of the columns that some records omit.

A label is enumerated. A number is integrated if all else is known, and otherwise drawn, as a time always is.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from densor.engine.program import Array
from densor.queries.completion import Partial, log_joint
from densor.queries.knots import Knots
from densor.queries.likelihood import Likelihood
from densor.queries.marginals import DRAWS, blocks, complete, log_marginal, weighted_draws
from densor.queries.proposal import effective_size, log_mean
from densor.queries.quadrature import Quadrature, most_knots
from densor.schemas.layout import LOG_ZERO, Cells, Floats
from densor.tables.columns.labels import Labels
from densor.tables.columns.number import Number
from densor.tables.conditions.regions import Region


class Belief(NamedTuple):
    """One column's distribution in some of the rows. A label's knots are its cells, in their order."""

    column: int
    rows: Array
    knots: Knots


class Posterior:
    def __init__(self, likelihood: Likelihood, evidence: Cells, draws: int = DRAWS) -> None:
        self.likelihood, self.table, self.evidence, self.draws = likelihood, likelihood.table, evidence, draws
        rows = evidence.shape[1]
        self.effective_sample_size = np.full(rows, np.inf)
        """For each row, the least behind any answer so far."""
        self.log_evidence, self._evidence_size = np.zeros(rows), np.full(rows, -1.0)
        """log p(evidence), from the best estimate that an answer has brought."""

    def beliefs(self, columns: Sequence[int], knots: Mapping[int, Floats]) -> Iterator[Belief]:
        """Each column once for each row. `knots` are (count, rows) values where its CDF must be exact."""
        drawn = np.zeros(self.evidence.shape, bool)
        for index in columns:
            column, records = self.table.columns[index], Partial.of(self.likelihood, self.evidence, [index])
            closed = self._closed_by(records, index)
            if isinstance(column, Labels):
                yield from self._enumerated(records, index, column, closed)
            elif isinstance(column, Number):
                extra = knots.get(index, self.evidence[:0])
                for rows in blocks(np.flatnonzero(closed), (most_knots(column) + len(extra)) * len(drawn)):
                    found, log_evidence = Quadrature(self.likelihood, records.take(rows), index).run(
                        extra[:, rows]
                    )
                    self._note(rows, log_evidence, np.inf)
                    yield Belief(index, rows, found)
                drawn[index] = ~closed
            else:
                drawn[index] = True
        yield from self._drawn(drawn)

    def probability(self, event: Mapping[int, Region]) -> Floats:
        probability = np.zeros(self.evidence.shape[1])
        records = Partial.of(self.likelihood, self.evidence, list(event))
        index, region = next(iter(event.items()))
        needs_no_draws = self._closed_by(records, index) | (not region.column.ordered)
        is_simple = needs_no_draws & (len(event) == 1 and region.exact)
        if len(simple := np.flatnonzero(is_simple)):
            part = Posterior(self.likelihood, self.evidence[:, simple])
            ends = np.broadcast_to(
                np.unique(region.spans)[:, None], (len(np.unique(region.spans)), len(simple))
            )
            for _, rows, knots in part.beliefs([index], {index: ends}):
                probability[simple[rows]] = knots.probability(region.spans, region.null)
            self.effective_sample_size[simple] = part.effective_sample_size
        if len(rest := np.flatnonzero(~is_simple)):
            inside, sizes = log_marginal(
                self.likelihood, records.take(rest), self.table.with_anchors(event, self.evidence), self.draws
            )
            anywhere, all_sizes = log_marginal(
                self.likelihood, Partial.of(self.likelihood, self.evidence[:, rest]), draws=self.draws
            )
            probability[rest] = np.exp((inside - anywhere.clip(min=LOG_ZERO)).clip(max=0))
            self.effective_sample_size[rest] = np.minimum(sizes, all_sizes)
        return probability

    def _closed_by(self, records: Partial, index: int) -> Array:
        """The rows in which no other omitted column matters."""
        filled = records.cells.copy()
        filled[index] = 0
        return records._replace(cells=filled).is_closed(self.likelihood)

    def _note(self, rows: Array, log_evidence: Floats, sizes: Floats | float) -> None:
        self.effective_sample_size[rows] = np.minimum(self.effective_sample_size[rows], sizes)
        is_better = sizes > self._evidence_size[rows]
        self.log_evidence[rows] = np.where(is_better, log_evidence, self.log_evidence[rows])
        self._evidence_size[rows] = np.maximum(self._evidence_size[rows], sizes)

    def _enumerated(self, records: Partial, index: int, column: Labels, closed: Array) -> Iterator[Belief]:
        cells, log_members = column.outcomes
        for is_closed in True, False:
            each = len(cells) if is_closed else 2 * (len(cells) + self.draws)
            for rows in blocks(np.flatnonzero(closed == is_closed), each * len(self.evidence)):
                candidates = records.take(np.tile(rows, len(cells)))
                candidates.cells[index] = cells.repeat(len(rows))
                if is_closed:
                    log_prob = (
                        log_joint(self.likelihood, candidates).reshape(len(cells), -1) + log_members[:, None]
                    )
                    sizes: Floats | float = np.inf
                else:
                    log_prob, sizes = self._stratified(candidates, log_members)
                self._note(rows, log_mean(log_prob.T) + np.log(len(cells)), sizes)
                values = np.broadcast_to(cells[:, None], log_prob.shape)
                yield Belief(index, rows, Knots.of_draws(values, log_prob))

    def _stratified(self, candidates: Partial, log_members: Floats) -> tuple[Floats, Floats]:
        """Each label gets its own draws, so that a rare one has a probability. Likely ones then get more."""
        labels = len(log_members)
        counts = np.full(candidates.cells.shape[1], max(self.draws // 2 // labels, 1))
        done, log_sums = np.zeros_like(counts), np.full((2, len(counts)), -np.inf)
        for _ in range(2):
            rows = np.arange(len(counts)).repeat(counts)
            points = np.arange(len(rows)) - (counts.cumsum() - counts - done)[rows]
            _, log_weight = complete(self.likelihood, candidates, rows, points, {})
            for log_sum, power in zip(log_sums, (1, 2), strict=True):
                np.logaddexp.at(log_sum, rows, power * log_weight)
            done += counts
            log_prob = (log_sums[0] - np.log(done)).reshape(labels, -1) + log_members[:, None]
            log_total = log_mean(log_prob.T).clip(min=LOG_ZERO) + np.log(labels)
            counts = (np.exp(log_prob - log_total) * self.draws).astype(np.intp).ravel()
        log_scale = log_members[:, None] - log_total - np.log(done).reshape(labels, -1)
        log_squares = log_sums[1].reshape(labels, -1) + 2 * log_scale
        squares = np.exp(log_squares).sum(0)
        return log_prob, np.where(squares > 0, 1 / squares.clip(min=1e-300), 0)

    def _drawn(self, drawn: Array) -> Iterator[Belief]:
        columns, some = np.flatnonzero(drawn.any(axis=1)).tolist(), np.flatnonzero(drawn.any(axis=0))
        if not columns:
            return
        records = Partial.of(self.likelihood, self.evidence[:, some], columns)
        for places, cells, log_weight in weighted_draws(self.likelihood, records, {}, self.draws):
            rows = some[places]
            self._note(rows, log_mean(log_weight), effective_size(log_weight))
            for index in columns:
                if (own := drawn[index, rows]).any():
                    yield Belief(index, rows[own], Knots.of_draws(cells[index, own].T, log_weight[own].T))
