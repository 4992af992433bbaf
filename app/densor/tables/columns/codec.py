"""Encodes all the variables of a sort at once, so that a record costs a few dozen array operations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densor.schemas.layout import ABSENT, LOG_ZERO, Encoded, Floats
from densor.tables.columns.base import LOG_UNSEEN, PlainColumn
from densor.tables.columns.labels import Labels
from densor.tables.columns.number import FLOAT_NOISE, Number
from densor.tables.columns.warp import NEAR

BLOCK_CELLS = 1 << 15
"""Work goes in blocks whose temporaries stay in the processor's cache."""


class Codec:
    """From (variables, rows) cells to `Encoded`, with an offset and "unseen" for each variable."""

    def __init__(self, parts: Sequence[PlainColumn]) -> None:
        labels = {index: part for index, part in enumerate(parts) if isinstance(part, Labels)}
        numbers = {index: part for index, part in enumerate(parts) if isinstance(part, Number)}
        self.numbers = len(numbers)
        self.blocks: list[_LabelBlock | _NumberBlock] = [_LabelBlock(labels)] if labels else []
        self.blocks += [_NumberBlock(numbers)] if numbers else []
        self.block_rows = max(BLOCK_CELLS // len(parts), 64)

    def encode(self, cells: Floats) -> Encoded:
        shape, rows = cells.shape, cells.shape[1]
        centre, width, log_measure = (np.empty((self.numbers, rows), np.float32) for _ in range(3))
        state, offset, unseen = np.empty(shape, np.int32), np.zeros(shape), np.zeros(shape, np.bool_)
        encoded = Encoded(
            state, centre, width, log_measure, centre[:0], offset, unseen, unseen[:0], offset[:0]
        )
        for start in range(0, rows, self.block_rows):
            at = slice(start, start + self.block_rows)
            out = encoded if rows <= self.block_rows else encoded.take(at)
            for block in self.blocks:
                block.encode(cells[block.rows, at], out)
        return encoded


def _column(values: Sequence[float] | NDArray[Any]) -> Floats:
    return np.array(values, dtype=np.float64)[:, None]


def _rows(indices: list[int]) -> slice | NDArray[np.intp]:
    is_run = indices[-1] - indices[0] == len(indices) - 1
    return slice(indices[0], indices[-1] + 1) if is_run else np.array(indices)


class _LabelBlock:
    def __init__(self, parts: dict[int, Labels]) -> None:
        self.rows = _rows(list(parts))
        tables = [part.scoring_tables() for part in parts.values()]
        self.states, self.offsets, self.unseen = (
            np.concatenate(table) for table in zip(*tables, strict=True)
        )
        sizes = _column([len(states) for states, _, _ in tables])
        self.null = sizes.cumsum(axis=0) - 1
        self.first, self.omitted = self.null + 1 - sizes, self.null - 1

    def encode(self, cells: Floats, out: Encoded) -> None:
        # minimum() lets NaN through and fmin() does not, which tells empty from omitted.
        places = np.fmin(np.minimum(cells + self.first, self.omitted), self.null).astype(np.intp)
        out.state[self.rows] = self.states.take(places)
        offsets = self.offsets.take(places)
        if np.count_nonzero(offsets):
            out.offset[self.rows] = offsets
            out.unseen[self.rows] = self.unseen.take(places)


class _NumberBlock:
    def __init__(self, parts: dict[int, Number]) -> None:
        self.rows, self.variables = _rows(list(parts)), np.array(list(parts))
        numbers = list(parts.values())
        fields = [(n.warp.loc, n.warp.scale, n.warp.shift, n.warp.spread, n.step) for n in numbers]
        self.loc, self.scale, shift, self.spread, step = np.array(fields).T[:, :, None].copy()
        self.limit, self.zero = NEAR * self.scale, 2 * shift
        self.has_steps, self.real = bool(step.any()), step == 0
        self.has_reals = bool(self.real.any())
        self.grid = np.where(self.real, 1.0, step)
        self.noise = np.where(self.real, np.inf, step * 1e-6)
        self.cell = step / self.scale
        self.sides = np.stack([-self.cell, self.cell]) / 2
        self.half_z, self.double_z = 0.5 / self.spread, 2 / self.spread
        self.real_measure = self.real * self.double_z / self.scale
        self.null_state = np.array([n.null_class or ABSENT for n in numbers], np.int32)
        self.atoms = _Atoms(numbers) if any(n.atoms for n in numbers) else None

    def encode(self, cells: Floats, out: Encoded) -> None:
        size = np.abs(cells)
        plain = size <= self.limit
        all_plain = np.count_nonzero(plain) == plain.size
        values = cells if all_plain else np.where(plain, cells, self.loc)
        if self.has_steps:
            values = self._snap(values, size, out)
        # With a and b the cell's edges after asinh, tanh((b - a) / 2) = cell / (cosh a + cosh b),
        # which stays precise where b - a would cancel.
        edges = np.arcsinh((values - self.loc) / self.scale + self.sides)
        cosh = np.cosh(edges)
        cosh_sum = cosh[0] + cosh[1]
        centre = (edges[0] + edges[1] - self.zero) * self.half_z
        width = np.arctanh(self.cell / cosh_sum) * self.double_z
        out.centre[:], out.width[:] = centre, width
        out.log_measure[:] = np.log(width + self.real_measure / cosh_sum if self.has_reals else width)
        if self.atoms is None:
            out.state[self.rows] = 0
        else:
            out.state[self.rows] = state = self.atoms.classes(values, centre)
            if self.has_reals:
                np.copyto(out.log_measure, LOG_ZERO, where=self.real & (state > 0))
        if not all_plain:
            self._encode_odd(cells, ~plain, out)

    def _snap(self, values: Floats, size: Floats, out: Encoded) -> Floats:
        snapped = np.rint(values / self.grid) * self.grid
        error = np.abs(snapped - values)
        if np.count_nonzero(error > self.noise):
            out.unseen[self.rows] = error > self.noise + size * FLOAT_NOISE
        return np.where(self.real, values, snapped) if self.has_reals else snapped

    def _encode_odd(self, cells: Floats, odd: NDArray[np.bool_], out: Encoded) -> None:
        """Empty and omitted cells, and values so large that the usual arithmetic would overflow."""
        numbers, rows = at = odd.nonzero()
        values, variables = cells[at], self.variables[numbers]
        null, huge = np.isnan(values), np.isfinite(values)
        state = np.where(null, self.null_state[numbers], ABSENT)
        out.state[variables, rows] = np.where(huge, 0, state)
        out.unseen[variables, rows] = unseen = null & (state == ABSENT)
        out.offset[variables[unseen], rows[unseen]] = LOG_UNSEEN
        out.centre[at], out.width[at], out.log_measure[at] = 0, 0, LOG_ZERO
        if np.count_nonzero(huge):
            numbers, rows, values = numbers[huge], rows[huge], values[huge]
            log_size, spread = np.log(np.abs(values)), self.spread[numbers, 0]
            warped = np.sign(values) * (log_size - np.log(self.scale[numbers, 0] / 2))
            out.centre[numbers, rows] = (warped - self.zero[numbers, 0] / 2) / spread
            out.log_measure[numbers, rows] = np.log(self.grid[numbers, 0] / spread) - log_size


class _Atoms:
    """Finds point masses with one search: every variable's z axis is laid out on a single line."""

    SPACING = 1e5

    def __init__(self, numbers: list[Number]) -> None:
        self.starts = _column(np.arange(len(numbers)) * self.SPACING)
        places: list[float] = []
        values: list[float] = []
        tolerances: list[float] = []
        classes: list[int] = []
        for start, number in zip(self.starts[:, 0], numbers, strict=True):
            # A variable without point masses gets one that nothing can hit.
            relative = FLOAT_NOISE if number.dtype == ("Float32",) else 1e-14
            places += [start + centre for centre in number.axis.atoms or (0.0,)]
            values += number.atoms or (0.0,)
            tolerances += [number.step / 4 or abs(atom) * relative for atom in number.atoms] or [-1.0]
            classes += range(1, max(len(number.atoms), 1) + 1)
        self.borders = (np.array(places[1:]) + np.array(places[:-1])) / 2
        self.values, self.tolerances = np.array(values), np.array(tolerances)
        self.atom_classes = np.array(classes, np.int32)

    def classes(self, values: Floats, centre: Floats) -> NDArray[np.int32]:
        nearest = self.borders.searchsorted(centre + self.starts)
        hit = np.abs(values - self.values.take(nearest)) <= self.tolerances.take(nearest)
        return np.asarray(self.atom_classes.take(nearest) * hit)
