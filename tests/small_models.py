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
from densor.tables.relations.formula import Formula
from densor.tables.relations.lookup import Lookup

FAMILIES = get_args(Family)
TABLE_FAMILIES = [family for family in FAMILIES if family != "nits-conv"]
RELATED = "related"
SIZES = Architecture(width=12, depth=2, trunk=6, components=3, knots=3, monotone=(3, 3))
FLOAT64 = Runner(compiled=False, dtype=torch.float64)


@cache
def _related_table():
    """A sum with two offsets, one of whose parts can be empty, and a lookup."""
    rng = np.random.default_rng(0)
    first, second = (pl.Series(rng.integers(0, 3, 400)) for _ in range(2))
    shop = pl.Series(rng.choice(["north", "south", "west"], 400))
    columns = {
        "total": first + second,
        "first": first.scatter(range(9), None),
        "second": second,
        "shop": shop,
        "coast": shop == "west",
    }
    table = infer_table(pl.DataFrame(columns), TrainOptions())
    formula = Formula(result=0, terms=((1, (1,)), (1, (2,))), variants=((1, 0), (1, 2)), shares=(0.5, 0.2))
    lookup = Lookup(result=4, key=3, table=(0, 0, 1), shares=(0.8,))
    return table.changed(relations=(formula, lookup), orders=(), invariants=(), order=())


@cache
def _table(family, with_real):
    if with_real == RELATED:
        return _related_table()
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


def support(column, points, reach=40):
    """Every cell of a column and its measure: 1, or a quadrature weight for a real number."""
    if not column.ordered:
        cells = np.arange(len(column.labels), dtype=float)
    elif column.step:
        cells = np.arange(column.low - reach, column.high + reach, column.step)
    else:
        nodes, spacing = np.linspace(-4.5, 4.5, points, retstep=True)
        return np.sinh(nodes), np.cosh(nodes) * spacing
    cells = np.append(cells, [NULL] * column.nullable)
    return cells, np.ones(len(cells))


def every_row(table, columns, fixed=None, points=91):
    """Every combination of `columns`, with the others as in `fixed` or omitted, and their measures."""
    supports = [support(table.columns[column], points, 14 if table.relations else 40) for column in columns]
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
    joint = np.exp(likelihood.log_prob(cells)) * measure
    return cells, joint / joint.sum()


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


def decoded(table, state, centre, regions=None, seed=0):
    rng = np.random.default_rng(seed)
    nothing = np.full((len(table.columns), 1), OMITTED)
    return table.decode(state, centre, nothing, regions or {}, lambda _: rng.random(state.shape[1]))


def summed(cells, probabilities):
    """The distinct rows, each with its total probability."""
    distinct, places = np.unique(np.nan_to_num(cells, nan=-999), axis=1, return_inverse=True)
    return np.where(distinct == -999, np.nan, distinct), np.bincount(places, probabilities)
