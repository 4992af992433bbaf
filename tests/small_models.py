"""Untrained densities on tables small enough to enumerate, which gives tests an independent truth."""

import copy
from functools import cache
from itertools import product
from typing import get_args

import numpy as np
import polars as pl
import torch

from densor.density import families
from densor.engine.runner import Runner
from densor.queries.likelihood import Likelihood
from densor.schemas.layout import NULL, OMITTED
from densor.schemas.options import Architecture, Family, TrainOptions
from densor.tables.inference import infer_table
from densor.tables.io.arrays import from_numpy

FAMILIES = get_args(Family)
TABLE_FAMILIES = [family for family in FAMILIES if family != "nits-conv"]
SIZES = Architecture(width=12, depth=2, trunk=6, components=3, knots=3, monotone=(3, 3))
FLOAT64 = Runner(compiled=False, dtype=torch.float64)


@cache
def _table(family, with_real):
    rng = np.random.default_rng(0)
    if family == "nits-conv":
        frame = from_numpy(rng.normal(20, 1.5, (400, 1, 2)).round().astype(np.uint8))
        return infer_table(frame, TrainOptions(family=family))
    count = np.where(rng.random(400) < 0.3, 0, rng.normal(2, 3, 400).round())
    columns = {
        "colour": rng.choice(["red", "green", "blue", None], 400).tolist(),
        "count": [None if empty else int(n) for n, empty in zip(count, rng.random(400) < 0.1, strict=True)],
        "flag": rng.random(400) < 0.5,
        "size": rng.normal(size=400),
    }
    frame = pl.DataFrame(columns)
    return infer_table(frame if with_real else frame.drop("size"), TrainOptions(family=family))


@cache
def _density(family, with_real):
    """Every weight is moved at random, so that all the columns depend on each other."""
    layout = _table(family, with_real).layout
    torch.manual_seed(0)
    density = families.build(family, layout, SIZES)
    with torch.no_grad():
        state = torch.arange(64)[None] % torch.tensor([variable.classes for variable in layout])[:, None]
        density.network.output_bias.copy_(density.initial_outputs(state))
        density.network.output_bias[density.class_rows[density.continuous_rows]] += 2
        for parameter in density.parameters():
            parameter += 0.08 * torch.randn_like(parameter)
    return density


@cache
def likelihood_of(family, with_real=True, runner=FLOAT64):
    return Likelihood(_table(family, with_real), copy.deepcopy(_density(family, with_real)), runner)


def support(column, points):
    """Every cell of a column and its measure: 1, or a quadrature weight for a real number."""
    if not column.ordered:
        cells = np.arange(len(column.labels), dtype=float)
    elif column.step:
        cells = np.arange(column.low - 40, column.high + 40, column.step)
    else:
        nodes, spacing = np.linspace(-4.5, 4.5, points, retstep=True)
        return np.sinh(nodes), np.cosh(nodes) * spacing
    cells = np.append(cells, [NULL] * column.nullable)
    return cells, np.ones(len(cells))


def every_row(table, columns, fixed=None, points=91):
    """Every combination of `columns`, with the others as in `fixed` or omitted, and their measures."""
    supports = [support(table.columns[column], points) for column in columns]
    picks = np.array(list(product(*(range(len(cells)) for cells, _ in supports)))).T
    cells, measure = np.full((len(table.columns), picks.shape[1]), OMITTED), 1.0
    for column, cell in (fixed or {}).items():
        cells[column] = cell
    for column, (values, weights), pick in zip(columns, supports, picks, strict=True):
        cells[column], measure = values[pick], measure * weights[pick]
    return cells, measure


def enumerate_given(likelihood, fixed):
    """Every row that completes `fixed`, and its probability given `fixed`."""
    table = likelihood.table
    cells, measure = every_row(table, [c for c in range(len(table.columns)) if c not in fixed], fixed)
    if not likelihood.any_order:
        joint = np.exp(likelihood.log_prob(cells)) * measure
        return cells, joint / joint.sum()
    given = np.zeros(cells.shape, bool)
    given[list(fixed)] = True
    return cells, np.exp(likelihood.conditional(table.encode(cells), given, ~given).value) * measure


def assert_follows(drawn, cells, probabilities):
    """A chi-squared test, at about five standard deviations, of discrete rows against their probabilities."""
    keys = [tuple(row) for row in np.nan_to_num(cells, nan=-999).T.tolist()]
    seen = dict.fromkeys(keys, 0)
    for row in np.nan_to_num(drawn, nan=-999).T.tolist():
        seen[tuple(row)] += 1
    counts, expected = np.array(list(seen.values())), probabilities * drawn.shape[1]
    assert not counts[probabilities == 0].any()
    common = expected >= 10
    counts, expected = (np.append(x[common], x[~common].sum()) for x in (counts, expected))
    statistic = ((counts - expected) ** 2 / np.maximum(expected, 1)).sum()
    assert common.sum() >= 3
    assert statistic < len(counts) + 5 * np.sqrt(2 * len(counts))
