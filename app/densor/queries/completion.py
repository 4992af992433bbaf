"""Weighted draws from the joint, given part of each record.

The sampler proposes the omitted columns, looking ahead to the known ones where its network can. The weight
p(record) / q(what was drawn) then makes the draws stand for the joint, and its mean is p(what is known).
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from densor.engine.program import Array
from densor.queries.likelihood import Likelihood
from densor.queries.proposal import NOT_A_PREFIX, Particles, Proposal
from densor.queries.solving import UNSOLVED, Branches, Draft, Solver, plan
from densor.schemas.cancellation import checkpoint
from densor.schemas.errors import InputError
from densor.schemas.layout import ABSENT, OMITTED, Cells, Encoded, Floats, Limit, Mask
from densor.tables.conditions.regions import Region
from densor.tables.conditions.rules import Comparison


class Partial(NamedTuple):
    """Records with some columns omitted. Both masks are (variables, rows)."""

    cells: Cells
    needed: Mask
    """The variables that bear on the question. Those after them in the order cannot."""
    ignored: Mask
    """Places in the calendar beyond training, which say nothing about the other columns."""

    @classmethod
    def of(
        cls, likelihood: Likelihood, cells: Cells, wanted: Sequence[int] = (), timeless: bool = True
    ) -> "Partial":
        """For a question about the `wanted` columns."""
        table, owner = likelihood.table, likelihood.owner
        observed = cells != OMITTED
        involved = observed.copy()
        involved[list(wanted)] = True
        for index in reversed(table.in_order):
            for source in table.sources[index]:
                involved[source] |= involved[index]
        ignored = np.zeros((len(owner), cells.shape[1]), bool)
        if timeless and (beyond := table.beyond_training(cells)).any():
            for index in reversed(table.in_order):
                if (anchor := table.columns[index].anchor) is not None:
                    observed[anchor] |= observed[index]
            ignored = observed[owner] & likelihood.calendar & beyond
        matters = involved[owner] & ~(ignored & (cells != OMITTED)[owner])
        needed = np.logical_or.accumulate(matters[::-1])[::-1] | (not likelihood.density.sequential)
        return cls(cells, needed, ignored)

    def take(self, rows: slice | Array) -> "Partial":
        return Partial._make(array[:, rows] for array in self)

    def is_closed(self, likelihood: Likelihood) -> Mask:
        """The rows whose probability is a product of the joint's own terms."""
        return np.asarray(~((self.cells == OMITTED)[likelihood.owner] & self.needed).any(axis=0))


def log_joint(likelihood: Likelihood, records: Partial, encoded: Encoded | None = None) -> Floats:
    """Of records that are closed."""
    encoded = likelihood.table.encode(records.cells) if encoded is None else encoded
    if np.count_nonzero(records.ignored):
        encoded = likelihood.keeping(encoded, ~records.ignored)
    [terms] = likelihood.programs.terms(*encoded.inputs)
    return np.asarray((terms * records.needed).sum(0, dtype=np.float64) + encoded.offset.sum(0))


class Completion:
    """For records that omit `hidden`, with the drawn columns kept within `regions`.

    Records may also differ from that in columns that no relation or anchor involves.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        hidden: Sequence[int],
        regions: Mapping[int, Region],
        equations: Sequence[Comparison] = (),
        tilts: Mapping[int, Limit] | None = None,
    ) -> None:
        self.likelihood, self.table = likelihood, likelihood.table
        limited = [index for index, region in regions.items() if region.is_asked]
        self.solvers = plan(self.table, hidden, limited, equations)
        unlimited = {solver.unknown for solver in self.solvers}
        self.regions = {index: region for index, region in regions.items() if index not in unlimited}
        computed = unlimited | {relation.result for relation in self.table.relations}
        self.checked = {index: r for index, r in regions.items() if index in computed or not r.exact}
        limits: dict[int, Limit] = {}
        for region in self.regions.values():
            checkpoint()
            limits |= region.limits
        self.proposal = Proposal(likelihood.programs, limits | dict(tilts or {}))
        self.noise_rows = {
            column: self.proposal.uniforms + row for row, column in enumerate(self.table.noisy)
        }
        self.uniforms = self.proposal.uniforms + len(self.noise_rows) + 2 * len(self.solvers)

    def uniforms_of(self, column: int) -> list[int]:
        """Rows that share these uniforms get the same value, if they have the same earlier values."""
        density, rows = self.likelihood.density, list(self.table.variables_of(column))
        ranks = [density.numbers.index(variable) for variable in rows if density.layout[variable].number]
        rows += [len(density.layout) + 2 * rank + pair for rank in ranks for pair in (0, 1)]
        return rows + ([self.noise_rows[column]] if column in self.noise_rows else [])

    def draw_whole(self, uniforms: Array) -> tuple[Cells, Floats]:
        """With nothing known and nothing to solve, the sampler draws from the joint itself."""
        particles = self.proposal.draw(uniforms)
        cells = self._decode(particles, known := np.full((len(self.table.columns), 1), OMITTED), uniforms)
        return cells, self._checked(cells, known, particles.log_weight)

    def is_direct(self, records: Partial) -> Mask:
        """The rows whose known values all precede the drawn ones, so that only limits weigh them."""
        _, _, late = self._split(records, self.table.encode(records.cells))
        return ~late & ~self._displaced(records.cells).any(axis=0) & (not self.solvers)

    def draw(self, records: Partial, uniforms: Array, weighed: bool = True) -> tuple[Cells, Floats]:
        """One completion of each record, and its log-weight. Direct rows need not be `weighed`."""
        likelihood, table = self.likelihood, self.table
        coins = (
            uniforms[len(uniforms) - 2 * len(self.solvers) :]
            .astype(np.float64)
            .reshape(-1, 2, uniforms.shape[1])
        )
        draft = Draft(records.cells.copy(), records.cells, lambda known: known)
        solving = _Solving(len(likelihood.owner), uniforms.shape[1])
        for solver, (coin, place) in zip(self.solvers, coins, strict=True):
            if solver.before_drawing:
                solving.apply(solver, draft, coin, place)
        shown = draft.known.copy()
        fixed = likelihood.keeping(table.encode(shown), ~records.ignored)
        given, drawn, _ = self._split(records._replace(cells=shown), fixed)
        particles = self.proposal.complete(uniforms, fixed, given, drawn)

        displaced = self._displaced(shown)
        draft.decode = lambda known: self._decode(particles, known, uniforms)
        draft.drawn = draft.decode(np.where(displaced, OMITTED, shown))
        solving.kept = drawn & (shown == OMITTED)[likelihood.owner]
        for solver, (coin, place) in zip(self.solvers, coins, strict=True):
            if not solver.before_drawing:
                solving.apply(solver, draft, coin, place)
        is_as_drawn = not self.solvers and not displaced.any()
        cells = draft.drawn if is_as_drawn else draft.decode(draft.known)
        log_weight = self._checked(cells, records.cells, particles.log_weight + solving.log_weight(cells))
        if not weighed:
            return cells, log_weight
        encoded = table.encode(cells)
        proposed = encoded if is_as_drawn else table.encode(draft.drawn)
        ignored = records.ignored & ~solving.kept
        log_weight += log_joint(likelihood, Partial(cells, records.needed, ignored), encoded)
        log_weight -= self._log_proposal(proposed, fixed, given, drawn, solving.kept & records.needed)
        log_weight -= (proposed.offset * (draft.known == OMITTED)).sum(0)
        return cells, np.nan_to_num(log_weight, nan=-np.inf, neginf=-np.inf)

    def _split(self, records: Partial, fixed: Encoded) -> tuple[Mask, Mask, Mask]:
        """The variables that the network sees ahead, those that it draws, and the rows that look ahead."""
        likelihood, hidden = self.likelihood, records.cells == OMITTED
        is_fixed = fixed.state != ABSENT
        has_drawn_gap = likelihood.hidden(fixed.state) & self._unanchored(hidden)[likelihood.owner]
        drawn = hidden[likelihood.owner] | has_drawn_gap
        late = (np.logical_or.accumulate(drawn) & is_fixed).any(axis=0)
        if likelihood.density.network.prefix_only and late.any():
            raise InputError(NOT_A_PREFIX)
        late |= is_fixed.any(axis=0) & (not likelihood.density.sequential)
        return is_fixed & late & likelihood.any_order, drawn, late

    def _unanchored(self, hidden: Mask) -> Mask:
        anchors = [index if c.anchor is None else c.anchor for index, c in enumerate(self.table.columns)]
        return np.asarray(hidden[anchors] & ~hidden)

    def _displaced(self, cells: Cells) -> Mask:
        """Known times whose gap is drawn. As drawn, they and their followers lie elsewhere."""
        displaced = self._unanchored(cells == OMITTED)
        for index in self.table.in_order:
            if (anchor := self.table.columns[index].anchor) is not None:
                displaced[index] |= displaced[anchor]
        return displaced

    def _log_proposal(
        self, proposed: Encoded, fixed: Encoded, given: Mask, drawn: Mask, counted: Mask
    ) -> Floats:
        programs, numbers = self.likelihood.programs, self.likelihood.density.numbers
        proposed = proposed._replace(
            state=np.where(drawn, proposed.state, fixed.state),
            centre=np.where(drawn[numbers], proposed.centre, fixed.centre),
        )
        if self.likelihood.any_order:
            [terms] = programs.conditional_terms(
                *proposed.inputs, given.astype(np.float32), (~given).astype(np.float32)
            )
        else:
            [terms] = programs.terms(*proposed.inputs)
        return np.asarray(np.where(counted, terms, 0).sum(0, dtype=np.float64))

    def _decode(self, particles: Particles, known: Cells, uniforms: Array) -> Cells:
        def noise(column: int) -> Floats:
            return np.asarray(uniforms[self.noise_rows[column]], np.float64)

        return self.table.decode(particles.state, particles.centre, known, self.regions, noise)

    def _checked(self, cells: Cells, known: Cells, log_weight: Floats) -> Floats:
        for index, region in self.checked.items():
            log_weight[~region.contains(cells[index]) & (known[index] == OMITTED)] = -np.inf
        return log_weight


class _Solving:
    """What the solvers have done to each row."""

    def __init__(self, variables: int, rows: int) -> None:
        self.kept = np.zeros((variables, rows), bool)
        """The drawn variables that the final record still has."""
        self._log_factor = np.zeros(rows)
        self._promised: list[tuple[Solver, Branches, Mask]] = []

    def apply(self, solver: Solver, draft: Draft, coin: Floats, place: Floats) -> None:
        branch = solver.toss(coin)
        value, count, applies = solver.solve(draft, branch, place)
        applies &= draft.known[solver.unknown] == OMITTED
        solved = applies & (branch != UNSOLVED)
        draft.known[solver.unknown, solved] = value[solved]
        with np.errstate(divide="ignore"):
            self._log_factor += np.log(
                np.where(solved, count, 1) / np.where(applies, solver.chances[branch], 1)
            )
        self.kept[list(solver.table.variables_of(solver.unknown))] &= ~solved
        if solver.used_variable is not None:
            self.kept[solver.used_variable] |= solved
        self._promised.append((solver, branch, applies))

    def log_weight(self, cells: Cells) -> Floats:
        for solver, branch, applies in self._promised:
            self._log_factor[applies & (solver.branch_of(cells) != branch)] = -np.inf
        return self._log_factor
