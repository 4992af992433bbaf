"""Answers to questions about columns, given the rest of a record."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from densor.queries.distributions import Shares, Summary
from densor.queries.likelihood import Likelihood
from densor.queries.posterior import Posterior
from densor.schemas.conditions import Question
from densor.schemas.layout import OMITTED, Cells, Floats
from densor.tables.columns.time import Time

ConditionalResult = dict[str, Any]


def _without(cells: Cells, columns: Sequence[int]) -> Cells:
    evidence = cells.copy()
    evidence[list(columns)] = OMITTED
    return evidence


def typical_values(likelihood: Likelihood, cells: Cells, column: int) -> Floats:
    """What to expect in one column, given each row's other cells."""
    table = likelihood.table
    if likelihood.density.network.prefix_only:
        cells = np.where(np.arange(len(cells))[:, None] < column, cells, OMITTED)
    calendar = np.array([[variable.calendar] for variable in table.layout])
    followers = table.affected[:, column] & (np.arange(len(cells)) != column)
    on_its_own = np.isfinite(cells[column]) & ~np.isfinite(cells[followers]).any(axis=0)
    in_week = on_its_own & calendar[list(table.variables_of(column))].any()
    expected = np.empty(cells.shape[1])
    step = max(table.columns[column].step, 3600)
    reach = 3.5 * 86_400 // step
    for row in np.flatnonzero(in_week):
        # A median over the training period would tell nothing about a record that comes after it.
        candidates = np.repeat(cells[:, [row]], 2 * int(reach) + 1, axis=1)
        candidates[column] += np.arange(-reach, reach + 1) * step
        terms = likelihood.terms(table.encode(candidates))
        expected[row] = candidates[column, (terms * ~calendar).sum(axis=0).argmax()]
    if not in_week.all():
        expected[~in_week] = Posterior(likelihood, _without(cells[:, ~in_week], [column])).typical(column)
    return expected


def answer(likelihood: Likelihood, cells: Cells, question: Question) -> list[ConditionalResult]:
    """One result for each record, as /conditional gives it."""
    table = likelihood.table
    targets = {table.index(name, ("targets", index)): name for index, name in enumerate(question.targets)}
    event = {}
    for name, condition in question.event.items():
        column = table.index(name, ("event", name))
        event[column] = table.region(column, condition, ("event", name))
    results: list[ConditionalResult] = [{"targets": {}} for _ in range(cells.shape[1])]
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
    likelihood: Likelihood, cells: Cells, posterior: Posterior, results: list[ConditionalResult]
) -> Floats:
    """Scores the targets' values where a record holds any, and returns the effective sample sizes."""
    given = posterior.evidence != OMITTED
    held = (cells != OMITTED) & ~given
    for index, column in enumerate(likelihood.table.columns):
        if isinstance(column, Time) and column.anchor is not None:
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
    likelihood: Likelihood, column: int, found: Shares | Summary, levels: Sequence[float], values: Floats
) -> list[ConditionalResult]:
    nulls = found.null.tolist()
    if isinstance(found, Shares):
        keys = [str(label).lower() if isinstance(label, bool) else str(label) for label in found.labels]
        rows = zip(found.probabilities.T.tolist(), nulls, strict=True)
        return [
            {"probabilities": dict(zip(keys, shares, strict=True)), "null": null} for shares, null in rows
        ]
    table, keys = likelihood.table, [str(level) for level in levels]
    is_number = not isinstance(table.columns[column], Time)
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
