"""A caller's conditions, as completions to draw and checks for what those cannot promise."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from densor.engine.program import Array
from densor.queries.completion import Completion, Partial
from densor.queries.likelihood import Likelihood
from densor.queries.proposal import log_mean
from densor.schemas.conditions import Conditions, OneOf, Range
from densor.schemas.errors import InputError
from densor.schemas.layout import OMITTED, Cells, Floats, Mask
from densor.tables.conditions.regions import Region
from densor.tables.conditions.rules import Comparison
from densor.tables.table import Table

Check = tuple[Callable[[Cells], Mask], float]
"""Marks some rows, and says how much log-weight they lose."""

COMMON = 1 / 12
"""Fixed values this likely are drawn by rejection, which is exact and costs no more than weighing does."""
_PILOT_DRAWS = 8192


class Constraints:
    """Draws of the columns that the one record `fixed` omits, within `regions` and subject to `checks`."""

    def __init__(
        self,
        likelihood: Likelihood,
        fixed: Cells,
        regions: Mapping[int, Region],
        checks: Sequence[Check] = (),
        equations: Sequence[Comparison] = (),
    ) -> None:
        table, hidden = likelihood.table, np.flatnonzero(fixed == OMITTED).tolist()
        self.table, self.checks = table, list(checks)
        self.completion = Completion(likelihood, hidden, table.with_anchors(regions, fixed), equations)
        self.uniforms = self.completion.uniforms
        self.record = Partial.of(likelihood, fixed, hidden)
        self.is_whole = len(hidden) == len(fixed) and not self.completion.solvers
        self.is_weighed = not (self.is_whole or self.completion.is_direct(self.record)[0])
        self.log_bound = np.inf if self.is_weighed else self.completion.proposal.log_bound
        """No log-weight is above this."""

    def draw(self, uniforms: Array) -> tuple[Cells, Floats]:
        """Records, and their log-weights once every check has had its say."""
        if self.is_whole:
            cells, log_weight = self.completion.draw_whole(uniforms)
        else:
            copies = self.record.take(np.zeros(uniforms.shape[1], np.intp))
            cells, log_weight = self.completion.draw(copies, uniforms, self.is_weighed)
        for marks, penalty in self.checks:
            log_weight[marks(cells)] -= penalty
        return cells, log_weight

    def log_odds(self, marks: Callable[[Cells], Mask]) -> float:
        """Of a draw being marked, from a fixed pilot."""
        cells, log_weight = self.draw(
            np.random.default_rng(0).random((self.uniforms, _PILOT_DRAWS), np.float32)
        )
        marked, others = (
            float(log_mean(np.where(side, log_weight, -np.inf))) for side in (marks(cells), ~marks(cells))
        )
        return marked - others


def from_conditions(likelihood: Likelihood, conditions: Conditions) -> Constraints:
    table = likelihood.table
    ranges = {name: c for name, c in conditions.given.items() if isinstance(c, Range | OneOf)}
    fixed, points = _fixed(table, {name: c for name, c in conditions.given.items() if name not in ranges})
    regions = regions_of(table, ranges, conditions.restrict)
    checks = learned_checks(table, (fixed == OMITTED)[:, 0] & conditions.restrict)
    rules = [table.comparison(rule, ("rules", index)) for index, rule in enumerate(conditions.rules)]
    constrained = partial(Constraints, likelihood, fixed, regions)
    if points and constrained().is_weighed and _are_common(likelihood, fixed, points):
        constrained = partial(Constraints, likelihood, np.full_like(fixed, OMITTED), regions | points)
    return _with_rules(constrained, checks, rules)


def regions_of(table: Table, given: Mapping[str, Any], restrict: bool) -> dict[int, Region]:
    regions = table.trained_regions() if restrict else {}
    for name, condition in given.items():
        column = table.index(name, ("given", name))
        region = table.region(column, condition, ("given", name))
        regions[column] = region & regions[column] if column in regions else region
        if regions[column].is_empty:
            raise InputError(_why_empty(region), ("given", name), "impossible")
    return regions


def learned_checks(table: Table, is_drawn: Mask) -> list[Check]:
    """For what held in every training row, and involves a column that is drawn."""
    facts = (*table.facts, *table.orders)
    kept = [fact for fact in facts if fact.share == 1 and is_drawn[[fact.result, *fact.inputs]].any()]
    return [(partial(fact.broken, table.columns), np.inf) for fact in kept]


def rule_checks(rules: Sequence[Comparison]) -> list[Check]:
    return [
        (partial(_breaks, rule), np.inf if rule.rule.weight is None else rule.rule.weight) for rule in rules
    ]


def _with_rules(
    constrained: Callable[..., Constraints], checks: list[Check], rules: list[Comparison]
) -> Constraints:
    """An empty cell breaks no rule. So that it gains nothing by that, such rows keep their share."""
    ruled = constrained([*checks, *rule_checks(rules)], [rule for rule in rules if rule.is_equation])
    nullable = [index for rule in rules for index in rule.inputs if ruled.table.columns[index].nullable]

    def has_empty(cells: Cells) -> Mask:
        return np.asarray(np.isnan(cells[nullable]).any(axis=0))

    if nullable and np.isfinite(usual := constrained(checks).log_odds(has_empty)):
        gain = ruled.log_odds(has_empty) - usual
        # Lifting a weight would break its bound, which only a weighed draw does without.
        ruled.checks.append(
            (
                has_empty,
                np.inf if np.isnan(gain) else gain if ruled.is_weighed and gain > -np.inf else max(gain, 0),
            )
        )
    return ruled


def _breaks(rule: Comparison, cells: Cells) -> Mask:
    return ~rule.holds(cells)


def _fixed(table: Table, conditions: dict[str, Any]) -> tuple[Cells, dict[int, Region]]:
    """The fixed values as one record, and as a region for each. An image has no regions."""
    try:
        cells = table.parse([conditions])
    except InputError as error:
        raise InputError(error.msg, ("given", *error.loc[2:]), error.type) from None
    points = {}
    for name, value in conditions.items():
        if isinstance(value, list):
            return cells, {}
        column = table.index(name, ("given", name))
        points[column] = table.region(column, value, ("given", name))
        if points[column].is_empty:
            raise InputError("training showed no such value in this column", ("given", name), "impossible")
    return cells, points


def _are_common(likelihood: Likelihood, fixed: Cells, points: Mapping[int, Region]) -> bool:
    has_mass = all(
        region.exact and (region.column.step or not region.column.ordered) for region in points.values()
    )
    return has_mass and bool(likelihood.log_prob(fixed)[0] >= np.log(COMMON))


def _why_empty(region: Region) -> str:
    column = region.column
    if region.is_empty or not column.ordered:
        if column.scale == "number" and column.step:
            return f"the column has no such values; it has multiples of {column.step:g}"
        return "the column has no such values"
    low, high = column.to_values(np.array(column.extent))
    return f"the column has no such values within its trained range, {low} to {high} (`restrict` keeps to it)"
