"""A caller's conditions, as a proposal to draw from and checks for what the proposal cannot promise."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from densor.queries.likelihood import Likelihood
from densor.queries.proposal import Particles, Proposal
from densor.schemas.conditions import Conditions, OneOf, Range
from densor.schemas.errors import InputError
from densor.schemas.layout import LOG_ZERO, OMITTED, Cells, Floats, Mask
from densor.tables.conditions.regions import Region
from densor.tables.table import Table

Check = tuple[Callable[[Cells], Mask], float]
"""Says which rows comply, and how much log-weight the others lose."""


class Constraints:
    """Draws of the columns that the one record `fixed` omits, within `regions` and subject to `checks`."""

    def __init__(
        self,
        likelihood: Likelihood,
        fixed: Cells,
        regions: Mapping[int, Region],
        checks: Sequence[Check] = (),
    ) -> None:
        self.table = likelihood.table
        self.fixed = {int(column): float(fixed[column, 0]) for column in np.flatnonzero(fixed != OMITTED)}
        self.regions = regions = self.table.with_anchors(regions, self.fixed)
        self.checks = [*checks, *(_inside(column, r) for column, r in regions.items() if not r.exact)]
        encoded = self.table.encode(fixed)
        limits = {variable: limit for r in regions.values() for variable, limit in r.limits.items()}
        self.proposal = Proposal(likelihood.programs, encoded, likelihood.hidden(encoded.state)[:, 0], limits)

    def decode(self, particles: Particles, rng: np.random.Generator) -> tuple[Cells, Floats]:
        """The particles as cells, and their log-weights once every check has had its say."""
        cells = self.table.decode(particles.state, particles.centre, rng, self.regions, self.fixed)
        log_weight = np.where(particles.log_weight > LOG_ZERO / 2, particles.log_weight, -np.inf)
        for complies, penalty in self.checks:
            log_weight[~complies(cells)] -= penalty
        return cells, log_weight


def from_conditions(likelihood: Likelihood, conditions: Conditions) -> Constraints:
    table = likelihood.table
    ranges = {name: c for name, c in conditions.given.items() if isinstance(c, Range | OneOf)}
    fixed = _fixed_cells(likelihood, {name: c for name, c in conditions.given.items() if name not in ranges})
    trained = table.trained_regions() if conditions.restrict else {}
    regions = {column: region for column, region in trained.items() if fixed[column, 0] == OMITTED}
    for name, condition in ranges.items():
        column = table.index(name, ("given", name))
        region = table.region(column, condition, ("given", name))
        regions[column] = region & regions[column] if column in regions else region
        if regions[column].is_empty:
            where = "within its trained range (turn `restrict` off to leave it)" if trained else "at all"
            raise InputError(f"the column has no such values {where}", ("given", name), "impossible")
    checks: list[Check] = [
        (table.rule_values(rule, ("rules", index)), np.inf if rule.weight is None else rule.weight)
        for index, rule in enumerate(conditions.rules)
    ]
    if conditions.restrict:
        checks += [_ordered(table, *pair) for pair in table.orders if (fixed[list(pair)] == OMITTED).any()]
    return Constraints(likelihood, fixed, regions, checks)


def _fixed_cells(likelihood: Likelihood, conditions: dict[str, Any]) -> Cells:
    table = likelihood.table
    try:
        cells = table.parse([conditions])
    except InputError as error:
        raise InputError(error.msg, ("given", *error.loc[2:]), error.type) from None
    for name, value in conditions.items():
        if isinstance(value, list):
            continue
        column, loc = table.index(name, ("given", name)), ("given", name)
        if table.region(column, value, loc).is_empty:
            raise InputError("training showed no such value in this column", loc, "impossible")
    return cells


def _inside(column: int, region: Region) -> Check:
    return lambda cells: region.contains(cells[column]), np.inf


def _ordered(table: Table, left: int, right: int) -> Check:
    """An empty cell is NaN, which breaks no order."""
    return (
        lambda cells: (
            ~(table.columns[left].ordinary(cells[left]) > table.columns[right].ordinary(cells[right]))
        ),
        np.inf,
    )
