"""A number's distribution when all else is known: p(x | rest) is proportional to the joint p(x, rest).

The joint is evaluated at knots, and taken as exponential in z between them. Each round adds knots where
the last one found mass. Point masses, and values that make a relation hold, are knots from the start.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from densor.queries.completion import Partial, log_joint
from densor.queries.knots import Knots
from densor.queries.likelihood import Likelihood
from densor.queries.solving import roots
from densor.schemas.layout import LOG_ZERO, NULL, OMITTED, Cells, Floats
from densor.tables.columns.number import Number
from densor.tables.relations.base import Relation

FIRST_KNOTS, ADDED_KNOTS, MOST_ROUNDS = 28, 36, 5
_TAILS = np.array([0.15, 0.4, 1, 2.5, 6, 15])
"""How far the first knots reach past the trained range, in z."""
_COARSE = 0.05
"""Rounds go on while a stretch between two knots may hold this much of the mass."""
_BESIDE = 1e-5


class Stretches(NamedTuple):
    """Between neighbouring knots, on the z axis."""

    start: Floats
    width: Floats
    tilt: Floats
    mass: Floats
    most: Floats
    """The mass if the higher end's density held throughout."""


def most_knots(column: Number) -> int:
    return FIRST_KNOTS + 2 * len(_TAILS) + 3 * len(column.atoms) + 2 * ADDED_KNOTS


class Quadrature:
    """For records that are closed once column `index` has a value."""

    def __init__(self, likelihood: Likelihood, records: Partial, index: int) -> None:
        column = likelihood.table.columns[index]
        assert isinstance(column, Number)
        self.likelihood, self.records, self.index, self.column = likelihood, records, index, column
        self.rank = likelihood.density.numbers.index(likelihood.table.variables_of(index)[0])
        self.rows = records.cells.shape[1]
        self._slopes: list[tuple[slice, Floats]] = []

    def run(self, extra: Floats) -> tuple[Knots, Floats]:
        """The distribution, with knots at the (count, rows) `extra` values too, and log p(rest)."""
        column = self.column
        first = [np.broadcast_to(part, (len(part), self.rows)) for part in self._first_knots(extra)]
        values = np.vstack([np.full(self.rows, NULL), *first])
        values[1:] = np.where(np.isfinite(values[1:]), values[1:], column.low)
        found = self._evaluate(values)
        log_null, found = np.where(column.nullable, found[1, 0], -np.inf), found[:, 1:]
        for round in range(MOST_ROUNDS):
            found = np.take_along_axis(found, found[:1].argsort(axis=1), 1)
            values, log_mass, log_density = found
            top = np.maximum(np.maximum(log_mass, log_density).max(0), log_null).clip(min=LOG_ZERO)
            at = np.exp(log_mass - top) * (np.diff(values, axis=0, prepend=-np.inf) > 0)
            stretches = self._stretches(values, log_density - top)
            total = at.sum(0) + stretches.mass.sum(0) + np.exp(log_null - top)
            is_coarse = stretches.most.max(0) > (_COARSE if round else 1e-4) * total
            if round == MOST_ROUNDS - 1 or not is_coarse.any():
                break
            # A row that is done repeats a knot, so that its answer does not depend on the other rows.
            added = np.where(is_coarse, self._spread(stretches), values[:1])
            found = np.concatenate([found, self._evaluate(added)], axis=1)
        before, tilt = (np.vstack([np.zeros(self.rows), part]) for part in (stretches.mass, stretches.tilt))
        total = total.clip(min=1e-300)
        return Knots(values, at / total, before / total, np.exp(log_null - top) / total, tilt), top + np.log(
            total
        )

    def _first_knots(self, extra: Floats) -> Iterator[Floats]:
        column = self.column
        low, high = column.to_z([column.low, column.high])
        grid = np.r_[low - _TAILS, np.linspace(low, high, FIRST_KNOTS), high + _TAILS]
        shared = np.r_[column.from_z(grid), self._with_neighbours(column.atom_values, 1)]
        yield np.unique(shared)[:, None]
        yield column.snap(extra.clip(shared.min(), shared.max()))
        first_variant = 0
        for relation in self.likelihood.table.derived:
            variants = slice(first_variant, first_variant := first_variant + len(relation.shares))
            if relation.result == self.index:
                values = relation.values(self.likelihood.table.columns, self.records.cells)
                yield self._with_neighbours(column.snap(np.where(values == OMITTED, NULL, values)), 2)
                self._slopes.append((variants, np.ones_like(values)))
            elif self.index in relation.inputs:
                yield from self._solutions(relation, variants)

    def _with_neighbours(self, values: Floats, count: int) -> Floats:
        """Knots on both sides keep a point mass from spilling into the stretches beside it."""
        beside = self.column.step or _BESIDE * (abs(values) + self.column.warp.scale)
        return self.column.snap(np.concatenate([values + side * beside for side in range(-count, count + 1)]))

    def _solutions(self, relation: Relation, variants: slice) -> Iterator[Floats]:
        columns = self.likelihood.table.columns

        def at(values: Floats | float) -> tuple[Floats, Floats | float]:
            cells = self.records.cells.copy()
            cells[self.index] = values if np.ndim(values) == 0 else np.asarray(values)[0]
            with np.errstate(invalid="ignore"):
                return relation.values(columns, cells) - cells[relation.result], relation.tolerance(
                    columns, cells
                )

        root, reach, slope = roots(self.column, at)
        if columns[relation.result].step:
            yield from (self._with_neighbours(root + side * reach, 2) for side in (-1, 1))
        else:
            yield self._with_neighbours(root, 2)
            self._slopes.append((variants, slope))

    def _evaluate(self, values: Floats) -> Floats:
        """Stacked: the values, the log of the joint's mass at each, and the log of its density in z."""
        records = self.records.take(np.tile(np.arange(self.rows), len(values)))
        cells: Cells = records.cells
        cells[self.index] = values.ravel()
        encoded = self.likelihood.table.encode(cells)
        log_prob = log_joint(self.likelihood, records, encoded).reshape(values.shape)
        log_measure = encoded.log_measure[self.rank].reshape(values.shape)
        if self.column.step:
            return np.stack([values, log_prob, log_prob - log_measure])
        # A real number has mass only at its point masses, and where a real result pins it down.
        log_mass = np.where(log_measure > LOG_ZERO / 2, -np.inf, log_prob)
        for variants, slopes in self._slopes:
            for follows, slope in zip(encoded.follows[variants], slopes, strict=True):
                is_pinned = (follows.reshape(values.shape) > 0) & (slope > 0)
                log_mass = np.where(is_pinned, log_prob - np.log(np.where(slope > 0, slope, 1)), log_mass)
        return np.stack([values, log_mass, np.where(log_mass > -np.inf, LOG_ZERO, log_prob - log_measure)])

    def _stretches(self, values: Floats, log_density: Floats) -> Stretches:
        step = self.column.step
        lower, upper = self.column.to_z([values - step / 2, values + step / 2])
        is_apart = np.diff(values, axis=0) > 1.5 * step
        width = np.where(is_apart, lower[1:] - upper[:-1], 0)
        centres = (lower + upper) / 2
        slope = np.diff(log_density, axis=0) / np.where(width > 0, np.diff(centres, axis=0), 1) * (width > 0)
        first = log_density[:-1] + slope * (upper - centres)[:-1]
        peak, fall = np.maximum(first, first + slope * width), (abs(slope) * width).clip(min=1e-9)
        most = width * np.exp(peak.clip(max=0))
        # The log-density bends, and a chord misses its mean by the bend times width squared over 12.
        is_pair = (width[1:] > 0) & (width[:-1] > 0)
        bends = 2 * np.diff(slope, axis=0) / np.where(is_pair, centres[2:] - centres[:-2], np.inf)
        bend = (np.vstack([bends[:1], bends]) + np.vstack([bends, bends[-1:]])) / 2
        mass = most * -np.expm1(-fall) / fall * np.exp((-bend * width**2 / 12).clip(-0.1, 0.1))
        return Stretches(upper[:-1], width, slope * width, mass, most)

    def _spread(self, stretches: Stretches) -> Floats:
        """New knots, densest where the mass may be. The root gives the flanks their share."""
        start, width = stretches.start, stretches.width
        shares = np.sqrt(stretches.most * width.clip(max=1) ** 0.5)
        ends = shares.cumsum(0)
        wanted = (np.arange(ADDED_KNOTS)[:, None] + 0.5) / ADDED_KNOTS * ends[-1]
        at = (ends[:, None] < wanted).sum(0).clip(max=len(ends) - 1), np.arange(self.rows)
        within = 1 - (ends[at] - wanted) / shares[at].clip(min=1e-300)
        return self.column.from_z(start[at] + within.clip(0, 1) * width[at])
