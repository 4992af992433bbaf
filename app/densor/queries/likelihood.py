"""Log-probabilities of encoded records: joint, marginal and conditional."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from densor.density.density import Density
from densor.engine.program import Array
from densor.engine.runner import Runner
from densor.queries.programs import Programs
from densor.queries.proposal import NOT_A_PREFIX, Proposal, effective_size, log_mean
from densor.schemas.errors import InputError
from densor.schemas.layout import ABSENT, Cells, Encoded, Floats, Mask
from densor.tables.table import Table
from densor.tables.text.dates import DAY

PARTICLES = 1024
"""The draws by which a network with one order steps over an unobserved variable."""


class Estimate(NamedTuple):
    value: Floats
    effective_sample_size: Floats | None = None
    """For each row; infinite where the row is exact, and None if all are."""


class Likelihood:
    """A density on a table's columns. Masks are boolean and shaped (columns, rows)."""

    def __init__(self, table: Table, density: Density, runner: Runner) -> None:
        self.table, self.density, self.runner = table, density, runner
        self.programs = Programs(density, runner)
        self.any_order = density.network.any_order
        self.owner = np.array([variable.column for variable in density.layout])
        self.calendar = np.array(
            [[v.calendar and not table.columns[v.column].summary] for v in density.layout]
        )

    def log_prob(self, cells: Cells) -> Floats:
        encoded = self.table.encode(cells)
        return self.total(cells, encoded, self.marginal(encoded).value)

    def total(self, cells: Cells, encoded: Encoded, terms: Floats) -> Floats:
        """The records' log-probabilities, from their terms. For events they are conditional on history."""
        if (events := self.table.events) is None:
            return np.asarray(terms.sum(0) + encoded.offset.sum(0))
        own, gap = len(self.table.own_columns), events.place("gap") or 0
        time = list(self.table.variables_of(events.time))
        # After an earlier event, the gap stands in for the parts of the time that it fixes.
        fixed = [
            at
            for part, at in enumerate(time)
            if not (events.gap_in_days and self.table.columns[events.time].cycles.get(part) == DAY)
        ]
        instead = terms[self.owner == gap + len(cells)].sum(0) - terms[fixed].sum(0)
        instead -= 0 if events.gap_in_days else encoded.offset[events.time]
        return np.asarray(
            terms[self.owner < own].sum(0) + encoded.offset[:own].sum(0) + np.isfinite(cells[gap]) * instead
        )

    def check_order(self, cells: Cells) -> None:
        if self.density.network.prefix_only:
            for row in np.flatnonzero(self.skipped(self.table.encode(cells).state)):
                raise InputError(NOT_A_PREFIX, ("records", int(row)))

    def terms(self, encoded: Encoded, given: Mask | None = None, target: Mask | None = None) -> Floats:
        """log p(x_j | given, targets before j) for each variable, without the offsets; 0 where absent.

        By default nothing is given and all else is a target. Only an any-order network takes masks.
        """
        if given is None and target is None:
            return self.marginal(encoded).value
        given = np.zeros_like(encoded.unseen) if given is None else given
        target = ~given if target is None else target
        masks = (mask[self.owner].astype(np.float32) for mask in (given, target))
        return self.programs.conditional_terms(*encoded.inputs, *masks)[0].astype(np.float64)

    def marginal(self, encoded: Encoded) -> Estimate:
        """Each variable's term of the probability of what is observed."""
        terms = self.programs.terms(*encoded.inputs)[0].astype(np.float64)
        if self.any_order or not (skipped := self.skipped(encoded.state)).any():
            return Estimate(terms)
        sizes = np.full(terms.shape[1], np.inf)
        hidden = self.hidden(encoded.state)
        for row in np.flatnonzero(skipped):
            terms[:, row], sizes[row] = self._stepping_over(
                encoded.take(np.full(PARTICLES, row)), hidden[:, [row]]
            )
        return Estimate(terms, sizes)

    def _stepping_over(self, copies: Encoded, hidden: Mask) -> tuple[Floats, float]:
        """log p(x_j | the observed variables before j) for each, and the effective sample size."""
        if self.density.network.prefix_only:
            raise InputError(NOT_A_PREFIX)
        drawn = hidden.repeat(PARTICLES, axis=1)
        state, centre, _ = Proposal(self.programs, {}).complete(self._uniforms, copies, drawn & False, drawn)
        # A drawn variable has no cell, so its own term means nothing.
        [terms] = self.programs.terms(*copies._replace(state=state, centre=centre).inputs)
        running = (terms.astype(np.float64) * (copies.state != ABSENT)).cumsum(0)
        return np.diff(log_mean(running), prepend=0), float(effective_size(running[-1]))

    def conditional(self, encoded: Encoded, given: Mask, target: Mask) -> Estimate:
        """log p(targets | given) for each row, offsets included."""
        offset = (encoded.offset * target).sum(0)
        if self.any_order:
            return Estimate((self.terms(encoded, given, target) * target[self.owner]).sum(0) + offset)
        both, evidence = (self.marginal(self.only(encoded, mask)) for mask in (given | target, given))
        sizes = [size for _, size in (both, evidence) if size is not None]
        return Estimate((both.value - evidence.value).sum(0) + offset, np.min(sizes, 0) if sizes else None)

    def by_column(self, terms: Floats) -> Floats:
        columns = np.zeros((self.owner.max() + 1, terms.shape[1]))
        np.add.at(columns, self.owner, terms)
        return columns

    def only(self, encoded: Encoded, columns: Mask) -> Encoded:
        """The records with every other column unobserved."""
        return self.keeping(encoded, columns[self.owner])

    def keeping(self, encoded: Encoded, kept: Mask) -> Encoded:
        """The same for variables."""
        centre = encoded.centre * kept[self.density.numbers]
        return encoded._replace(state=np.where(kept, encoded.state, ABSENT), centre=centre)

    def hidden(self, state: Array) -> Mask:
        """The variables that are unobserved, as against absent because their cell is empty."""
        hidden: Mask = state == ABSENT
        for index, (parent, empty) in self._dependants.items():
            hidden[index] &= state[parent] < empty
        return hidden

    def skipped(self, state: Array) -> Mask:
        """The rows in which an observed variable follows an unobserved one."""
        return np.asarray((np.logical_or.accumulate(self.hidden(state)) & (state != ABSENT)).any(0))

    @cached_property
    def _dependants(self) -> dict[int, tuple[int, int]]:
        return {index: v.absent_with for index, v in enumerate(self.density.layout) if v.absent_with}

    @cached_property
    def _uniforms(self) -> Array:
        """The same for every record, so that an estimate depends on nothing but its record."""
        return np.random.default_rng(0).random((self.programs.uniforms, PARTICLES), np.float32)
