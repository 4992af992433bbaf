"""One column's distribution for each of some rows: in closed form, or as weighted draws."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from densor.density.heads.categorical import LOGIT_BOUND
from densor.engine.program import Array
from densor.queries.likelihood import Likelihood
from densor.schemas.layout import Cells, Floats, Limit
from densor.tables.columns.number import Number

MEAN_LEVELS = np.array([NormalDist().cdf(z) for z in np.linspace(-3.6, 3.6, 16)])[:, None]
MEAN_GRID = 64


class Shares(NamedTuple):
    """`probabilities` is (labels, rows), and sums to 1 with `null`."""

    labels: Sequence[Any]
    probabilities: Floats
    null: Floats


class Summary(NamedTuple):
    """All but `null` describe the cell where it is not empty. `quantiles` is (levels, rows)."""

    mean: Floats
    quantiles: Floats
    cdf: Floats
    null: Floats


class ClosedForm:
    """A column with a single variable, read from the network's outputs."""

    def __init__(self, likelihood: Likelihood, column: int, outputs: Array) -> None:
        self.programs = likelihood.programs
        [self.variable] = likelihood.table.variables_of(column)
        start, stop = likelihood.density.network.output_edges[self.variable : self.variable + 2]
        middle = start + likelihood.density.layout[self.variable].classes
        weights = np.exp(outputs[start:middle].clip(-LOGIT_BOUND, LOGIT_BOUND), dtype=np.float64)
        self.classes: Floats = weights / weights.sum(0)
        self.head_outputs = outputs[middle:stop]

    def probability(self, limit: Limit) -> Floats:
        kept = self.classes * limit.classes[:, None]
        if len(self.head_outputs):
            edges = np.reshape(limit.intervals, (-1, 1)).repeat(kept.shape[1], axis=1)
            below = self.programs.cdf(self.head_outputs, edges)
            kept[0] *= (below[1::2] - below[::2]).sum(0)
        return np.asarray(kept.sum(0).clip(0, 1))


class NumberForm:
    """The closed form of a number: a continuous part, point masses, and perhaps an empty cell."""

    def __init__(self, form: ClosedForm, column: Number) -> None:
        self.column, self.programs = column, form.programs
        self.classes, self.head_outputs = form.classes, form.head_outputs
        atoms = column.atom_values
        shares = self.classes[: len(atoms) + 1] / self.classes[: len(atoms) + 1].sum(0)
        order = atoms.argsort()
        self.continuous, self.atoms, self.masses = shares[0], atoms[order], shares[1:][order]

    def summary(self, levels: Sequence[float], values: Floats) -> Summary:
        null_class = self.column.null_class
        null = np.zeros(len(values)) if null_class is None else self.classes[null_class]
        cdf = self.cdf(np.where(np.isfinite(values), values, self.column.low)[None])[0]
        return Summary(self.mean(), self.quantiles(levels), cdf, null)

    def cdf(self, values: Floats) -> Floats:
        """P(x <= value) at (points, rows) values."""
        continuous, atoms, masses = self.continuous, self.atoms, self.masses
        below = continuous * self.programs.cdf(self.head_outputs, self.column.upper_edge(values))
        running = np.vstack([np.zeros_like(continuous), masses.cumsum(0)])
        return np.asarray(
            (below + np.take_along_axis(running, atoms.searchsorted(values, "right"), 0)).clip(0, 1)
        )

    def quantiles(self, levels: Sequence[float]) -> Floats:
        """Each is the continuous part's, past the point masses below it, unless it falls on the next one."""
        continuous, atoms, masses = self.continuous, self.atoms, self.masses
        wanted = np.reshape(levels, (-1, 1))
        passed = self.cdf(atoms[:, None].repeat(len(continuous), axis=1))[:, None] < wanted
        own = (wanted - (masses[:, None] * passed).sum(0)) / continuous
        z = self.programs.quantile(self.head_outputs, own.clip(1e-6, 1 - 1e-6))
        next_atom = np.append(atoms, np.inf)[passed.sum(0)]
        last_atom = np.append(-np.inf, atoms)[passed.sum(0)]
        return np.asarray(np.where(own < 1, self.column.from_z(z), np.inf).clip(last_atom, next_atom))

    def mean(self) -> Floats:
        """Of the value held to its trained range: with the tails unbounded, it need not exist otherwise."""
        column = self.column
        continuous, atoms, masses = self.continuous, self.atoms, self.masses
        rows = np.ones(len(continuous))
        grid = np.linspace(column.to_z(column.low), column.to_z(column.high), MEAN_GRID)[:, None] * rows
        nodes = np.vstack([grid, self.programs.quantile(self.head_outputs, MEAN_LEVELS * rows)])
        values = np.sort(column.from_z(nodes).clip(column.low, column.high), axis=0)
        above = 1 - self.programs.cdf(self.head_outputs, column.upper_edge(values))
        middles = np.vstack([values[:1], (values[:-1] + column.step + values[1:]) / 2, values[-1:]])
        shares = -np.diff(above, axis=0, prepend=1, append=0)
        return np.asarray(continuous * (shares * middles).sum(0) + atoms @ masses)


def summary_of_draws(cells: Cells, weights: Floats, levels: Sequence[float], value: float) -> Summary:
    filled = ~np.isnan(cells) & (weights > 0)
    null = np.array([1 - weights[filled].sum() / weights.sum()])
    if not filled.any():
        return Summary(null * np.nan, np.full((len(levels), 1), np.nan), null * np.nan, null)
    cells, weights = cells[filled], weights[filled] / weights[filled].sum()
    quantiles = np.quantile(cells, levels, weights=weights, method="inverted_cdf")
    return Summary(
        np.array([weights @ cells]), quantiles[:, None], np.array([weights @ (cells <= value)]), null
    )
