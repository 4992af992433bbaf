"""Columns given the rest of a record."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from densor.engine.program import Array
from densor.queries.constraints import Constraints
from densor.queries.distributions import ClosedForm, Labels, Numbers, labels_of_draws, numbers_of_draws
from densor.queries.likelihood import Floats, Likelihood
from densor.queries.proposal import PARTICLES, Mask, effective_size, log_mean
from densor.schemas.conditions import Question
from densor.schemas.layout import ABSENT, OMITTED, Cells
from densor.tables.columns.moment import Moment
from densor.tables.regions import Region

Result = dict[str, Any]


class Posterior:
    """What the model believes of each row's omitted columns, given its other ones."""

    def __init__(self, likelihood: Likelihood, evidence: Cells) -> None:
        self.likelihood, self.table, self.evidence = likelihood, likelihood.table, evidence
        self.encoded = self.table.encode(evidence)
        self.effective_sample_size = np.full(evidence.shape[1], np.inf)
        """For each row, the least behind any answer so far."""

    def distributions(
        self, columns: Sequence[int], levels: Sequence[float], values: Cells
    ) -> dict[int, Labels | Numbers]:
        """`values` are the records in full, for the CDF at a value that one holds."""
        parts: dict[int, list[tuple[Array, Any]]] = {column: [] for column in columns}
        closed = {column: self._has_closed_form(column) for column in columns}
        for column in columns:
            if len(rows := np.flatnonzero(closed[column])):
                form = ClosedForm(self.likelihood, column, self._outputs[:, rows])
                is_labels = self.table.columns[column].sort == "labels"
                parts[column].append(
                    (rows, form.labels() if is_labels else form.numbers(levels, values[column, rows]))
                )
        for row in np.flatnonzero(~np.all(list(closed.values()), axis=0)):
            state, cells, log_weight = self._draw(row, {})
            weights = np.exp(log_weight - log_weight.max())
            for column in (column for column in columns if not closed[column][row]):
                part = (
                    labels_of_draws(self.likelihood, column, state, weights)
                    if self.table.columns[column].sort == "labels"
                    else numbers_of_draws(cells[column], weights, levels, values[column, row])
                )
                parts[column].append((np.array([row]), part))
        return {column: _in_row_order(pieces) for column, pieces in parts.items()}

    def probability(self, event: Mapping[int, Region]) -> Floats:
        probability = np.zeros(self.evidence.shape[1])
        column, region = next(iter(event.items()))
        closed = self._has_closed_form(column) & (len(event) == 1 and region.exact)
        if closed.any():
            form = ClosedForm(self.likelihood, column, self._outputs[:, closed])
            probability[closed] = form.probability(region.limits[form.variable]) if region.limits else 1
        for row in np.flatnonzero(~closed):
            inside = self._draw(row, event)[2]
            if inside.max() > -np.inf:
                everywhere = 0.0 if self.likelihood.any_order else log_mean(self._draw(row, {})[2])
                probability[row] = min(np.exp(log_mean(inside) - everywhere), 1)
        return probability

    def typical(self, column: int) -> Floats:
        """Each row's likeliest label or median number; an empty cell where that is likelier than not."""
        match self.distributions([column], [0.5], self.evidence)[column]:
            case Labels(labels, probabilities, null):
                codes = np.array([self.table.parse_value(column, label, ()) for label in labels])
                return np.where(null > probabilities.max(0), np.nan, codes[probabilities.argmax(0)])
            case Numbers(_, quantiles, _, null):
                return np.where(null > 0.5, np.nan, quantiles[0])

    @cached_property
    def _outputs(self) -> Array:
        given = (self.evidence != OMITTED)[self.likelihood.owner].astype(np.float32)
        return self.likelihood.programs.predictor(self.encoded.state, self.encoded.centre, given)[0]

    def _has_closed_form(self, column: int) -> Mask:
        """A network with one order has it only for the variable that directly follows the evidence."""
        rows, state = self.evidence.shape[1], self.encoded.state
        if self.table.columns[column].sort == "moment":
            return np.zeros(rows, bool)
        if self.likelihood.any_order:
            return np.ones(rows, bool)
        [variable] = self.table.variables_of(column)
        return np.asarray(
            ~self.likelihood.hidden(state)[:variable].any(0) & (state[variable:] == ABSENT).all(0)
        )

    def _draw(self, row: int, regions: Mapping[int, Region]) -> tuple[Array, Cells, Floats]:
        """Weighted draws for one row, from a fixed seed, so that it always gets the same answer."""
        rng = np.random.default_rng(0)
        constraints = Constraints(self.likelihood, self.evidence[:, row : row + 1], regions)
        particles = constraints.proposal.draw(constraints.proposal.random(rng, PARTICLES))
        cells, log_weight = constraints.decode(particles, rng)
        size = effective_size(log_weight) if log_weight.max() > -np.inf else 0.0
        self.effective_sample_size[row] = min(self.effective_sample_size[row], size)
        return particles.state, cells, log_weight


def _in_row_order(pieces: list[tuple[Array, Any]]) -> Any:
    first = pieces[0][1]
    if len(pieces) == 1:
        return first
    order = np.concatenate([rows for rows, _ in pieces]).argsort()
    arrays = [name for name, field in first._asdict().items() if isinstance(field, np.ndarray)]
    return first._replace(
        **{n: np.hstack([getattr(part, n) for _, part in pieces])[..., order] for n in arrays}
    )


def _without(cells: Cells, columns: Sequence[int]) -> Cells:
    evidence = cells.copy()
    evidence[list(columns)] = OMITTED
    return evidence


def typical_values(likelihood: Likelihood, cells: Cells, column: int) -> Floats:
    """What to expect in one column, given each row's other cells."""
    return Posterior(likelihood, _without(cells, [column])).typical(column)


def answer(likelihood: Likelihood, cells: Cells, question: Question) -> list[Result]:
    """One result for each record, as /conditional gives it."""
    table = likelihood.table
    targets = {table.index(name, ("targets", index)): name for index, name in enumerate(question.targets)}
    event = {}
    for name, condition in question.event.items():
        column = table.index(name, ("event", name))
        event[column] = table.region(column, condition, ("event", name))
    results: list[Result] = [{"targets": {}} for _ in range(cells.shape[1])]
    sizes = np.full(len(results), np.inf)
    if targets and results:
        posterior = Posterior(likelihood, _without(cells, list(targets)))
        for column, found in posterior.distributions(list(targets), question.quantiles, cells).items():
            summaries = _summaries(likelihood, column, found, question.quantiles, cells[column])
            for result, summary in zip(results, summaries, strict=True):
                result["targets"][targets[column]] = summary
        sizes = np.minimum(
            posterior.effective_sample_size, _add_log_prob(likelihood, cells, posterior, results)
        )
    if event and results:
        posterior = Posterior(likelihood, _without(cells, [*targets, *event]))
        for result, probability in zip(results, posterior.probability(event).tolist(), strict=True):
            result["probability"] = probability
        sizes = np.minimum(sizes, posterior.effective_sample_size)
    for result, size in zip(results, sizes.tolist(), strict=True):
        result |= {"exact": True} if size == np.inf else {"exact": False, "effective_sample_size": size}
    return results


def _add_log_prob(
    likelihood: Likelihood, cells: Cells, posterior: Posterior, results: list[Result]
) -> Floats:
    """Scores the targets' values where a record holds any, and returns the effective sample sizes."""
    given = posterior.evidence != OMITTED
    held = (cells != OMITTED) & ~given
    for index, column in enumerate(likelihood.table.columns):
        if isinstance(column, Moment) and column.anchor is not None:
            # With the later moment known, all that is left to say about the earlier one is the gap.
            swap = held[column.anchor] & given[index] & np.isfinite(cells[[column.anchor, index]]).all(0)
            held[column.anchor, swap], given[index, swap], held[index, swap] = False, False, True
    sizes = np.full(len(results), np.inf)
    if len(rows := np.flatnonzero(held.any(0))):
        estimate = likelihood.conditional(
            likelihood.table.encode(cells[:, rows]), given[:, rows], held[:, rows]
        )
        for row, log_prob in zip(rows.tolist(), estimate.value.tolist(), strict=True):
            results[row]["log_prob"] = log_prob
        if estimate.effective_sample_size is not None:
            sizes[rows] = estimate.effective_sample_size
    return sizes


def _summaries(
    likelihood: Likelihood, column: int, found: Labels | Numbers, levels: Sequence[float], values: Floats
) -> list[Result]:
    nulls = found.null.tolist()
    if isinstance(found, Labels):
        keys = [str(label).lower() if isinstance(label, bool) else str(label) for label in found.labels]
        rows = zip(found.probabilities.T.tolist(), nulls, strict=True)
        return [
            {"probabilities": dict(zip(keys, shares, strict=True)), "null": null} for shares, null in rows
        ]
    table, keys = likelihood.table, [str(level) for level in levels]
    is_number = table.columns[column].sort == "number"
    summaries = []
    for mean, quantiles, cdf, null, has_value in zip(
        found.mean.tolist(),
        found.quantiles.T.tolist(),
        found.cdf.tolist(),
        nulls,
        np.isfinite(values),
        strict=True,
    ):
        summary = {
            "mean": mean if is_number and np.isfinite(mean) else table.to_value(column, mean),
            "quantiles": {
                key: table.to_value(column, cell) for key, cell in zip(keys, quantiles, strict=True)
            },
            "null": null,
        }
        summaries.append(summary | {"cdf": cdf} if has_value and np.isfinite(cdf) else summary)
    return summaries
