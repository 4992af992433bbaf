"""Values for empty cells: typical ones, or draws from the joint.

Typical values are found one after another, each given the earlier ones, so that a row's values agree. The
trunk gives them where it can. Where they then break a relation, the joint is asked instead.
"""

import numpy as np

from densor.engine.program import Array
from densor.queries.completion import Partial
from densor.queries.likelihood import Likelihood
from densor.queries.marginals import DRAWS, MORE, SCORE_DRAWS, blocks, complete
from densor.queries.posterior import Posterior
from densor.queries.trunk import OnePass
from densor.queries.typical import typical
from densor.schemas.cancellation import checkpoint
from densor.schemas.errors import InputError
from densor.schemas.layout import OMITTED, Cells, Mask
from densor.tables.columns.base import PlainColumn
from densor.tables.conditions.regions import Region
from densor.tables.stand_ins.base import Dice
from densor.tables.table import Table

PROPOSALS = 32
"""A draw is chosen by its weight among so many."""


def imputed(likelihood: Likelihood, cells: Cells, seed: int | None = None, first_row: int = 0) -> Cells:
    """With a `seed` the values are drawn, and depend on nothing but it, their record and its row."""
    table = likelihood.table
    if table.layout[0].place:
        raise InputError("an image is completed by sample, with the known pixels as given")
    is_wanted = np.isnan(cells) & np.array([[not c.summary and len(c.fillings) > 0] for c in table.columns])
    filled = np.where(is_wanted, OMITTED, table.without_outcomes(cells))
    if seed is not None:
        _draw(likelihood, filled, is_wanted, Dice(seed, np.arange(cells.shape[1]) + first_row))
    _fill_typically(likelihood, filled, is_wanted & (filled == OMITTED))
    return np.where(is_wanted, filled, cells)


def _fill_typically(likelihood: Likelihood, cells: Cells, is_wanted: Mask) -> None:
    table = likelihood.table
    is_plain = np.array([[isinstance(c, PlainColumn) and likelihood.any_order] for c in table.columns])
    _ask_joint(likelihood, cells, is_wanted & ~is_plain)
    _ask_trunk(likelihood, cells, is_wanted & is_plain)
    facts = (*table.facts, *table.orders)
    is_doubtful = np.zeros_like(is_wanted)
    for fact in facts:
        is_doubtful[[fact.result, *fact.inputs]] |= fact.broken(table.columns, cells)
    is_doubtful &= is_wanted & is_plain
    cells[is_doubtful] = OMITTED
    _ask_joint(likelihood, cells, is_doubtful)


def _ask_trunk(likelihood: Likelihood, cells: Cells, is_wanted: Mask) -> None:
    """Each round fills every row's next empty cell."""
    order = np.array(likelihood.table.in_order)
    left = is_wanted[order]
    while len(rows := np.flatnonzero(left.any(axis=0))):
        checkpoint()
        places = left[:, rows].argmax(axis=0)
        trunk = OnePass(likelihood, cells[:, rows], order[places])
        for place in np.unique(places):
            own, index = np.flatnonzero(places == place), order[place]
            cells[index, rows[own]] = _trained(
                likelihood.table, index, trunk.typical(index, own, empty=False)
            )
        left[places, rows] = False


def _ask_joint(likelihood: Likelihood, cells: Cells, is_wanted: Mask) -> None:
    table = likelihood.table
    for index in table.in_order:
        if len(rows := np.flatnonzero(is_wanted[index])):
            for _, own, knots in Posterior(likelihood, cells[:, rows], SCORE_DRAWS).beliefs([index], {}):
                cells[index, rows[own]] = _trained(
                    table, index, typical(table.columns[index], knots, empty=False)
                )


def _trained(table: Table, index: int, values: Array) -> Array:
    """Within the trained range, unless a relation or an earlier time takes them past it."""
    spans = table.columns[index].fillings
    return values if table.linked[index, 0] else values.clip(spans.min(), spans.max())


def _draw(likelihood: Likelihood, cells: Cells, is_wanted: Mask, dice: Dice) -> None:
    """A row for which no proposal is possible stays as it is."""
    table = likelihood.table
    regions = {
        index: Region(
            column,
            table.variables_of(index),
            column.span(-np.inf, np.inf) if column.ordered and table.linked[index, 0] else column.fillings,
            null=False,
        )
        for index, column in enumerate(table.own_columns)
        if len(column.fillings)
    }
    wanted = list(regions)
    points, coins = dice.below(DRAWS * MORE, np.arange(PROPOSALS)), dice.uniform(PROPOSALS)
    for rows in blocks(np.flatnonzero(is_wanted.any(axis=0)), PROPOSALS * len(cells)):
        records, own = Partial.of(likelihood, cells[:, rows], wanted), np.arange(len(rows))
        drawn, log_weight = complete(
            likelihood, records, own.repeat(PROPOSALS), points[rows].ravel(), regions
        )
        log_weight = log_weight.reshape(len(rows), PROPOSALS)
        top = log_weight.max(axis=1, keepdims=True)
        running = np.exp(log_weight - np.where(np.isfinite(top), top, 0)).cumsum(axis=1)
        chosen = (running < coins[rows, None] * running[:, -1:]).sum(axis=1)
        is_drawn = is_wanted[:, rows] & np.isfinite(top[:, 0])
        cells[:, rows] = np.where(is_drawn, drawn[:, own * PROPOSALS + chosen], cells[:, rows])
