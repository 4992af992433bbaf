"""The joint's probability of part of a record, and what it then believes of the rest, by importance sampling.

The uniforms are fixed, evenly spread points, so that an answer depends on nothing but its record.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache, partial

import numpy as np
from torch.quasirandom import SobolEngine

from densor.engine.program import Array
from densor.queries.completion import Completion, Partial, log_joint
from densor.queries.likelihood import Estimate, Likelihood
from densor.queries.proposal import effective_size, log_mean
from densor.schemas.cancellation import checkpoint
from densor.schemas.layout import OMITTED, Cells, Floats
from densor.tables.columns.base import LOG_UNSEEN
from densor.tables.conditions.regions import Region

DRAWS = 256
"""Rows whose draws are worth fewer than half as many plain ones get `MORE` times as many."""
MORE = 4
SCORE_DRAWS = 32
"""For what is asked of far more records."""
FEWEST_DRAWS = 16
"""For `log_prob`, which takes more only where none of these is possible."""

CELLS_AT_ONCE = 1 << 17


@lru_cache(maxsize=8)
def _points(dimensions: int) -> Array:
    engine = SobolEngine(dimensions, scramble=True, seed=0)  # type: ignore[no-untyped-call]
    return np.ascontiguousarray(engine.draw(DRAWS * MORE).numpy().T).clip(max=1 - 2**-24)


def complete(
    likelihood: Likelihood, records: Partial, rows: Array, points: Array, regions: Mapping[int, Region]
) -> tuple[Cells, Floats]:
    """A weighted completion of each of `rows`, drawn with the point of the same place in `points`."""
    table = likelihood.table
    hidden = records.cells == OMITTED
    linked = hidden & table.linked
    _, firsts, groups = np.unique(np.packbits(linked, axis=0), axis=1, return_index=True, return_inverse=True)
    cells, log_weight = np.empty((len(hidden), len(rows))), np.empty(len(rows))
    for group, first in enumerate(firsts):
        completion = Completion(likelihood, np.flatnonzero(linked[:, first]).tolist(), regions)
        places, uniforms = np.flatnonzero(groups.ravel()[rows] == group), _points(completion.uniforms)
        for part in blocks(places, len(hidden)):
            cells[:, part], log_weight[part] = completion.draw(
                records.take(rows[part]), uniforms[:, points[part]]
            )
    return cells, log_weight


def blocks(rows: Array, cells_each: int) -> Iterator[Array]:
    size = max(CELLS_AT_ONCE // cells_each, 1)
    for start in range(0, len(rows), size):
        checkpoint()
        yield rows[start : start + size]


def weighted_draws(
    likelihood: Likelihood, records: Partial, regions: Mapping[int, Region], draws: int = DRAWS
) -> Iterator[tuple[Array, Cells, Floats]]:
    """Some rows at a time: their places, completions (columns, rows, draws) and log-weights (rows, draws)."""

    def attempt(rows: Array, count: int) -> tuple[Array, Cells, Floats]:
        own, points = np.indices((len(rows), count)).reshape(2, -1)
        cells, log_weight = complete(likelihood, records.take(rows), own, points, regions)
        return rows, cells.reshape(-1, len(rows), count), log_weight.reshape(-1, count)

    for rows in blocks(np.arange(records.cells.shape[1]), draws * len(records.cells)):
        _, cells, log_weight = attempt(rows, draws)
        is_poor = effective_size(log_weight) < (0.5 if draws == FEWEST_DRAWS else draws / 2)
        if not is_poor.all():
            yield rows[~is_poor], cells[:, ~is_poor], log_weight[~is_poor]
        if is_poor.any():
            yield attempt(rows[is_poor], draws * MORE)


def log_marginal(
    likelihood: Likelihood, records: Partial, regions: Mapping[int, Region] | None = None, draws: int = DRAWS
) -> tuple[Floats, Floats]:
    """log p(each record, and its omitted columns within `regions`), and the effective sample sizes."""
    closed = records.is_closed(likelihood)
    value, sizes = np.empty(len(closed)), np.full(len(closed), np.inf)
    if closed.any():
        value[closed] = log_joint(likelihood, records if closed.all() else records.take(closed))
    rest = np.flatnonzero(~closed)
    for rows, _, log_weight in weighted_draws(likelihood, records.take(rest), regions or {}, draws):
        value[rest[rows]], sizes[rest[rows]] = log_mean(log_weight), effective_size(log_weight)
    return value, sizes


def amended(likelihood: Likelihood, cells: Cells, one_pass: Estimate) -> Estimate:
    """Log-probabilities, put right where one pass cannot give them.

    That is so for a time whose anchor is omitted, and for a formula's result whose input is. If the network
    has one order, it is so for any relation's result.
    """
    table = likelihood.table
    pairs = table.anchored + (table.calculated if likelihood.any_order else table.computed)
    if not pairs:
        return one_pass
    results, sources = np.array(pairs).T
    rows = np.flatnonzero((np.isfinite(cells[results]) & (cells[sources] == OMITTED)).any(axis=0))
    if not len(rows):
        return one_pass
    value, sizes = one_pass.value.copy(), one_pass.effective_sample_size
    sizes = np.full(len(value), np.inf) if sizes is None else sizes.copy()
    estimate = partial(log_marginal, likelihood, draws=FEWEST_DRAWS)
    known = table.without_outcomes(cells[:, rows])
    estimates, sizes[rows] = estimate(Partial.of(likelihood, known, timeless=False))
    if table.events:
        known[: len(table.own_columns)] = OMITTED
        estimates -= estimate(Partial.of(likelihood, known, timeless=False))[0]
    value[rows] = np.where(np.isfinite(estimates), estimates, value[rows] + len(pairs) * LOG_UNSEEN)
    return Estimate(value, sizes)
