"""What a model believes of the columns that some records omit."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from densor.engine.program import Array
from densor.queries.constraints import Constraints
from densor.queries.distributions import ClosedForm, NumberForm, Shares, Summary, summary_of_draws
from densor.queries.likelihood import Likelihood
from densor.queries.proposal import PARTICLES, effective_size, log_mean
from densor.schemas.layout import ABSENT, OMITTED, Cells, Floats, Mask
from densor.tables.columns.labels import Labels
from densor.tables.columns.number import Number
from densor.tables.conditions.regions import Region


class Weighted(NamedTuple):
    state: Array
    cells: Cells
    log_weight: Floats


class Posterior:
    """What the model believes of each row's omitted columns, given its other ones."""

    def __init__(self, likelihood: Likelihood, evidence: Cells) -> None:
        self.likelihood, self.table, self.evidence = likelihood, likelihood.table, evidence
        self.encoded = self.table.encode(evidence)
        self.effective_sample_size = np.full(evidence.shape[1], np.inf)
        """For each row, the least behind any answer so far."""

    def distributions(
        self, columns: Sequence[int], levels: Sequence[float], values: Cells
    ) -> dict[int, Shares | Summary]:
        """`values` are the records in full, for the CDF at a value that one holds."""
        parts: dict[int, list[tuple[Array, Shares | Summary]]] = {column: [] for column in columns}
        closed = {column: self._has_closed_form(column) for column in columns}
        for column in columns:
            if len(rows := np.flatnonzero(closed[column])):
                parts[column].append((rows, self._in_closed_form(column, rows, levels, values[column, rows])))
        for row in np.flatnonzero(~np.all(list(closed.values()), axis=0)).tolist():
            draws = self._draw(row, {})
            for column in (column for column in columns if not closed[column][row]):
                parts[column].append(
                    (np.array([row]), self._from_draws(column, draws, levels, values[column, row]))
                )
        return {column: _in_row_order(pieces) for column, pieces in parts.items()}

    def probability(self, event: Mapping[int, Region]) -> Floats:
        probability = np.zeros(self.evidence.shape[1])
        column, region = next(iter(event.items()))
        closed = self._has_closed_form(column) & (len(event) == 1 and region.exact)
        if closed.any():
            form = ClosedForm(self.likelihood, column, self._outputs[:, closed])
            probability[closed] = form.probability(region.limits[form.variable]) if region.limits else 1
        for row in np.flatnonzero(~closed).tolist():
            inside = self._draw(row, event).log_weight
            if inside.max() > -np.inf:
                everywhere = 0.0 if self.likelihood.any_order else log_mean(self._draw(row, {}).log_weight)
                probability[row] = np.exp(log_mean(inside) - everywhere).clip(max=1)
        return probability

    def typical(self, column: int) -> Floats:
        """Each row's likeliest label or median number; an empty cell where that is likelier than not."""
        match self.distributions([column], [0.5], self.evidence)[column]:
            case Shares(labels, probabilities, null):
                codes = np.array([self.table.parse_value(column, label, ()) for label in labels])
                return np.where(null > probabilities.max(0), np.nan, codes[probabilities.argmax(0)])
            case Summary(_, quantiles, _, null):
                return np.where(null > 0.5, np.nan, quantiles[0])

    @cached_property
    def _outputs(self) -> Array:
        given = (self.evidence != OMITTED)[self.likelihood.owner].astype(np.float32)
        return self.likelihood.programs.predictor(self.encoded.state, self.encoded.centre, given)[0]

    def _has_closed_form(self, column: int) -> Mask:
        """A network with one order has it only for the variable that directly follows the evidence."""
        rows, state = self.evidence.shape[1], self.encoded.state
        if self.table.columns[column].kind in ("date", "time", "timestamp"):
            return np.zeros(rows, bool)
        if self.likelihood.any_order:
            return np.ones(rows, bool)
        [variable] = self.table.variables_of(column)
        return np.asarray(
            ~self.likelihood.hidden(state)[:variable].any(0) & (state[variable:] == ABSENT).all(0)
        )

    def _in_closed_form(
        self, index: int, rows: Array, levels: Sequence[float], values: Floats
    ) -> Shares | Summary:
        form, column = ClosedForm(self.likelihood, index, self._outputs[:, rows]), self.table.columns[index]
        if isinstance(column, Labels):
            return Shares(*column.label_probabilities(form.classes))
        assert isinstance(column, Number)
        return NumberForm(form, column).summary(levels, values)

    def _from_draws(
        self, index: int, draws: Weighted, levels: Sequence[float], value: float
    ) -> Shares | Summary:
        column, weights = self.table.columns[index], np.exp(draws.log_weight - draws.log_weight.max())
        if not isinstance(column, Labels):
            return summary_of_draws(draws.cells[index], weights, levels, value)
        [variable] = self.table.variables_of(index)
        classes = np.bincount(draws.state[variable], weights / weights.sum(), column.classes)
        return Shares(*column.label_probabilities(classes[:, None]))

    def _draw(self, row: int, regions: Mapping[int, Region]) -> Weighted:
        """Weighted draws for one row, from a fixed seed, so that it always gets the same answer."""
        rng = np.random.default_rng(0)
        constraints = Constraints(self.likelihood, self.evidence[:, row : row + 1], regions)
        particles = constraints.proposal.draw(constraints.proposal.random(rng, PARTICLES))
        cells, log_weight = constraints.decode(particles, rng)
        size = effective_size(log_weight) if log_weight.max() > -np.inf else 0.0
        self.effective_sample_size[row] = min(self.effective_sample_size[row], size)
        return Weighted(particles.state, cells, log_weight)


def _in_row_order(pieces: list[tuple[Array, Any]]) -> Any:
    first = pieces[0][1]
    if len(pieces) == 1:
        return first
    order = np.concatenate([rows for rows, _ in pieces]).argsort()
    arrays = [name for name, field in first._asdict().items() if isinstance(field, np.ndarray)]
    return first._replace(
        **{n: np.hstack([getattr(part, n) for _, part in pieces])[..., order] for n in arrays}
    )
