"""Answers to questions about columns, given the rest of a record."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from densor.engine.program import Array
from densor.queries.completion import Partial
from densor.queries.knots import Knots
from densor.queries.likelihood import Likelihood
from densor.queries.marginals import SCORE_DRAWS, log_marginal
from densor.queries.posterior import Posterior
from densor.schemas.cancellation import checkpoint
from densor.schemas.conditions import Question
from densor.schemas.layout import LOG_ZERO, OMITTED, Cells, Floats
from densor.tables.columns.base import Column, Spans
from densor.tables.columns.labels import Labels
from densor.tables.columns.number import Number
from densor.tables.conditions.regions import Region

ConditionalResult = dict[str, Any]


def without(cells: Cells, columns: Sequence[int]) -> Cells:
    evidence = cells.copy()
    evidence[list(columns)] = OMITTED
    return evidence


def answer(likelihood: Likelihood, cells: Cells, question: Question) -> list[ConditionalResult]:
    """One result for each record, as /conditional gives it."""
    table = likelihood.table
    targets = {table.index(name, ("targets", index)): name for index, name in enumerate(question.targets)}
    event = {}
    for name, condition in question.event.items():
        checkpoint()
        column = table.index(name, ("event", name))
        event[column] = table.region(column, condition, ("event", name))
    results: list[ConditionalResult] = [
        {"targets": dict.fromkeys(targets.values())} for _ in range(cells.shape[1])
    ]
    sizes = np.full(len(results), np.inf)
    if targets and results:
        posterior = Posterior(likelihood, without(cells, list(targets)))
        own_values = {index: cells[[index]] for index in targets}
        for column, rows, knots in posterior.beliefs(list(targets), own_values):
            summaries = _summaries(table.columns[column], knots, question.quantiles, cells[column, rows])
            if knots.tilt is None and table.columns[column].ordered:
                _mend_zeros(posterior, column, rows, cells[column, rows], summaries)
            for row, summary in zip(rows.tolist(), summaries, strict=True):
                results[row]["targets"][targets[column]] = summary
        sizes = np.minimum(posterior.effective_sample_size, _add_log_prob(cells, posterior, results))
    if event and results:
        posterior = Posterior(likelihood, without(cells, [*targets, *event]))
        for result, probability in zip(results, posterior.probability(event).tolist(), strict=True):
            result["probability"] = probability
        sizes = np.minimum(sizes, posterior.effective_sample_size)
    for result, size in zip(results, sizes.tolist(), strict=True):
        result |= {"exact": True} if size == np.inf else {"exact": False, "effective_sample_size": size}
    return results


def _mend_zeros(
    posterior: Posterior, index: int, rows: Array, values: Floats, summaries: list[ConditionalResult]
) -> None:
    """Draws say nothing of what none of them reached: an empty cell, or a far tail. Those get their own."""
    table, column = posterior.table, posterior.table.columns[index]

    def chance(places: list[int], spans: Spans, null: bool = False) -> list[float]:
        if not places:
            return []
        region = Region(column, table.variables_of(index), spans, null)
        some = Posterior(posterior.likelihood, posterior.evidence[:, rows[places]], SCORE_DRAWS)
        return list(some.probability({index: region}).tolist())

    never_empty = [
        place for place, summary in enumerate(summaries) if column.nullable and not summary["null"]
    ]
    for place, null in zip(never_empty, chance(never_empty, np.empty((0, 2)), null=True), strict=True):
        summaries[place]["null"] = null
    for place, (value, summary) in enumerate(zip(values.tolist(), summaries, strict=True)):
        if (cdf := summary.get("cdf")) in (0, 1):
            above = value + column.step / 2
            spans = column.span(above, np.inf) if cdf else column.span(-np.inf, value)
            [tail] = chance([place], spans) if len(spans) else [0.0]
            summary["cdf"] = abs(cdf - min(tail / max(1 - summary["null"], 1e-9), 0.5))


def _add_log_prob(cells: Cells, posterior: Posterior, results: list[ConditionalResult]) -> Floats:
    """Scores the targets' values where a record holds any, and returns the effective sample sizes."""
    likelihood, sizes = posterior.likelihood, np.full(len(results), np.inf)
    if len(rows := np.flatnonzero(((cells != OMITTED) & (posterior.evidence == OMITTED)).any(0))):
        ignored = Partial.of(likelihood, posterior.evidence[:, rows]).ignored
        records = Partial.of(likelihood, cells[:, rows], timeless=False)._replace(ignored=ignored)
        both, sizes[rows] = log_marginal(likelihood, records)
        log_probs = both.clip(min=LOG_ZERO) - posterior.log_evidence[rows].clip(min=LOG_ZERO / 2)
        for row, log_prob in zip(rows.tolist(), log_probs.tolist(), strict=True):
            results[row]["log_prob"] = log_prob
    return sizes


def _summaries(
    column: Column, knots: Knots, levels: Sequence[float], values: Floats
) -> list[ConditionalResult]:
    nulls = knots.null.tolist()
    if isinstance(column, Labels):
        rows = zip(knots.at.T.tolist(), nulls, strict=True)
        return [
            {"probabilities": dict(zip(column.keys, shares, strict=False)), "null": null}
            for shares, null in rows
        ]
    found = knots.quantiles(np.array(levels), column if isinstance(column, Number) else None)
    quantiles = iter(column.to_values(found.T.ravel()))
    keys, cdfs = [str(level) for level in levels], np.where(np.isfinite(values), knots.cdf(values), np.nan)
    summaries = []
    for mean, cdf, null in zip(knots.mean(*column.extent).tolist(), cdfs.tolist(), nulls, strict=True):
        summary = {
            "mean": column.to_mean(mean),
            "quantiles": dict(zip(keys, quantiles, strict=False)),
            "null": null,
        }
        summaries.append(summary | {"cdf": cdf} if cdf == cdf else summary)
    return summaries
