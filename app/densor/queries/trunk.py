"""One pass's answer for an omitted column. It is rougher than the joint's, and a hundred times quicker."""

import numpy as np

from densor.density.heads.categorical import LOGIT_BOUND
from densor.engine.program import Array
from densor.queries.likelihood import Likelihood
from densor.schemas.layout import ABSENT, NULL, OMITTED, Cells, Floats
from densor.tables.columns.labels import Labels
from densor.tables.columns.number import Number


class OnePass:
    """For a network that takes given variables. `asked` is each row's column."""

    def __init__(self, likelihood: Likelihood, evidence: Cells, asked: Array) -> None:
        self.likelihood, self.table, self.evidence = likelihood, likelihood.table, evidence
        encoded = self.table.encode(evidence)
        encoded = likelihood.keeping(encoded, ~(likelihood.calendar & self.table.beyond_training(evidence)))
        is_known = encoded.state != ABSENT
        is_earlier = ~np.logical_or.accumulate(likelihood.owner[:, None] == asked)
        masks = ((is_known & side).astype(np.float32) for side in (~is_earlier, is_earlier))
        [self.outputs] = likelihood.programs.predictor(encoded.state, encoded.centre, encoded.follows, *masks)

    def typical(self, index: int, rows: Array, empty: bool = True) -> Floats:
        """A plain column's likeliest label or median, or an `empty` cell where that is likelier."""
        column, density = self.table.columns[index], self.likelihood.density
        assert isinstance(column, Labels | Number)
        [variable] = self.table.variables_of(index)
        start, stop = density.network.output_edges[variable : variable + 2]
        outputs, classes = self.outputs[start:stop, rows], density.features.classes[variable]
        weights = np.exp(outputs[:classes].clip(-LOGIT_BOUND, LOGIT_BOUND), dtype=np.float64)
        filled, null = weights[: column.valued], weights[column.classes - 1] * (column.nullable and empty)
        if isinstance(column, Number):
            typical = np.where(
                null > filled.sum(0), NULL, self._median(column, filled / filled.sum(0), outputs[classes:])
            )
        else:
            cells, shares = column.likeliest
            best = filled * shares[:, None]
            typical = np.where(
                null > best.max(0, initial=0), NULL, cells[best.argmax(0)] if len(cells) else 0
            )
        for relation in (r for r in self.table.relations if r.result == index):
            derived = weights[column.classes :]
            value = relation.draw(
                self.table.columns, self.evidence[:, rows], derived.argmax(0), lambda: np.ones(len(rows))
            )
            is_available = relation.values(self.table.columns, self.evidence[:, rows])[0] != OMITTED
            follows = (
                is_available
                & (derived.sum(0) > weights[: column.classes].sum(0))
                & (empty | ~np.isnan(value))
            )
            typical = np.where(follows, value, typical)
        return typical

    def _median(self, column: Number, shares: Floats, head_outputs: Array) -> Floats:
        """The continuous part's quantile, past the point masses below it, unless it falls on the next one."""
        programs, atoms = self.likelihood.programs, column.atom_values
        continuous, masses = shares[0], shares[1:]
        passed = np.zeros(masses.shape, bool)
        if len(atoms):
            below = programs.cdf(
                head_outputs, column.upper_edge(atoms)[:, None].repeat(len(continuous), axis=1)
            )
            passed = continuous * below + masses.cumsum(0) < 0.5
        level = (0.5 - (masses * passed).sum(0)) / continuous
        z = programs.quantile(head_outputs, level.clip(1e-6, 1 - 1e-6))
        last_atom, next_atom = np.r_[-np.inf, atoms][passed.sum(0)], np.r_[atoms, np.inf][passed.sum(0)]
        return np.asarray(np.where(level < 1, column.from_z(z), np.inf).clip(last_atom, next_atom))
