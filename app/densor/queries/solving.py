"""Unknown columns that a known one pins down: a part given its total, a start given its end.

A sampler would hardly ever hit such a value, so it is solved for. A relation need not hold, and may have
several variants, so a coin first picks a *branch*: one variant, or `UNSOLVED`. Each record belongs to
exactly one branch, and a draw that ends in another than its coin's gets no weight.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from densor.schemas.layout import OMITTED, Cells, Floats, Mask
from densor.tables.columns.number import Number
from densor.tables.columns.time import Time
from densor.tables.conditions.rules import Comparison
from densor.tables.relations.base import Relation
from densor.tables.relations.formula import Formula
from densor.tables.relations.lookup import Lookup
from densor.tables.table import Table

Branches = NDArray[np.intp]

UNSOLVED = -1
_LEAST_SOLVED, _MOST_SOLVED = 0.5, 0.95
_FEW_KEYS = 8
"""Among more labels than this, the network proposes a key better than an even draw does."""


@dataclass
class Draft:
    """Completions in progress. `known` gains each solved column."""

    known: Cells
    drawn: Cells
    """The records as the sampler drew them."""
    decode: Callable[[Cells], Cells]
    """Fills in the drawn columns, and those derived from them."""


class Solver(ABC):
    before_drawing: ClassVar[bool] = False
    """Whether it needs no drawn value, so that the sampler can be shown what it finds."""

    def __init__(self, table: Table, unknown: int, chances: Sequence[float]) -> None:
        self.table, self.unknown = table, unknown
        self.chances = np.array([*chances, 1 - sum(chances)]).clip(min=0)

    @abstractmethod
    def solve(self, draft: Draft, branch: Branches, place: Floats) -> tuple[Floats, Floats, Mask]:
        """The unknown's value, how many values it stands for, and the rows that can be solved at all."""

    @abstractmethod
    def branch_of(self, cells: Cells) -> Branches: ...

    @property
    def used_variable(self) -> int | None:
        """A drawn variable that the solution takes over, in place of the unknown's own."""
        return None

    def toss(self, coin: Floats) -> Branches:
        branch = self.chances[:-1].cumsum().searchsorted(coin, "right")
        return np.where(branch < len(self.chances) - 1, branch, UNSOLVED)


class RelationSolver(Solver):
    def __init__(self, table: Table, unknown: int, relation: Relation) -> None:
        solved = np.clip(relation.share, _LEAST_SOLVED, _MOST_SOLVED)
        super().__init__(table, unknown, [solved * share / sum(relation.shares) for share in relation.shares])
        self.relation = relation

    def branch_of(self, cells: Cells) -> Branches:
        holds = self.relation.matches(self.table.columns, cells) > 0
        return np.where(holds.any(axis=0), holds.argmax(axis=0), UNSOLVED)


class KeySolver(RelationSolver):
    """Draws evenly among the labels that look up a known value."""

    before_drawing = True
    relation: Lookup

    def solve(self, draft: Draft, branch: Branches, place: Floats) -> tuple[Floats, Floats, Mask]:
        results, wanted = self.relation.cells[:-1], draft.known[self.relation.result]
        keys = results.argsort(kind="stable")
        first, end = (results[keys].searchsorted(wanted, side) for side in ("left", "right"))
        chosen = keys[(first + place * (end - first)).astype(np.intp).clip(max=len(keys) - 1)]
        return chosen.astype(np.float64), (end - first).astype(np.float64), end > first


class FormulaSolver(RelationSolver):
    def __init__(self, table: Table, unknown: int, relation: Relation, between: int) -> None:
        super().__init__(table, unknown, relation)
        self.widening = 1 + 3 * between  # Each column derived on the way adds its own rounding.

    def solve(self, draft: Draft, branch: Branches, place: Floats) -> tuple[Floats, Floats, Mask]:
        relation, columns = self.relation, self.table.columns

        def miss(cells: Cells) -> tuple[Floats, Floats | float]:
            values = np.take_along_axis(relation.values(columns, cells), branch.clip(0)[None], 0)[0]
            values = np.where(values == OMITTED, np.nan, values)
            return values - cells[relation.result], self.widening * relation.tolerance(columns, cells)

        return _solve_line(self.table, self.unknown, draft, miss, place)


class EquationSolver(Solver):
    """For a caller's rule, which must hold."""

    def __init__(self, table: Table, unknown: int, equation: Comparison) -> None:
        is_nullable = table.columns[unknown].nullable
        super().__init__(table, unknown, [_LEAST_SOLVED if is_nullable else 1.0])
        self.equation = equation

    def solve(self, draft: Draft, branch: Branches, place: Floats) -> tuple[Floats, Floats, Mask]:
        return _solve_line(self.table, self.unknown, draft, self.equation.difference, place)

    def branch_of(self, cells: Cells) -> Branches:
        return np.where(np.isnan(cells[self.unknown]), UNSOLVED, 0)


class AnchorSolver(Solver):
    """Puts an anchor the drawn gap before a known time. An empty anchor is drawn as usual."""

    def __init__(self, table: Table, follower: int) -> None:
        time = table.columns[follower]
        assert isinstance(time, Time) and time.anchor is not None
        super().__init__(table, time.anchor, [1.0 if time.reference is None else 0.8])
        self.follower, self.time = follower, time

    @property
    def used_variable(self) -> int:
        return self.table.variables_of(self.follower)[self.time.pieces.index("gap")]

    def solve(self, draft: Draft, branch: Branches, place: Floats) -> tuple[Floats, Floats, Mask]:
        time, anchor = self.time, self.table.columns[self.unknown]
        assert isinstance(anchor, Time)
        gap = time.gaps(draft.drawn[self.follower], anchor.ordinary(draft.drawn[self.unknown]))
        is_known = np.isfinite(time.ordinary(draft.known[self.follower]))
        units = time.to_units(np.where(is_known, draft.known[self.follower], time.low)) - np.nan_to_num(gap)
        count = np.where(np.isnan(gap), 0, time.gap_unit / anchor.resolution)
        return anchor.snap(time.from_units(units + place * 0.999)), count, is_known

    def branch_of(self, cells: Cells) -> Branches:
        return np.where(np.isnan(self.table.columns[self.unknown].ordinary(cells[self.unknown])), UNSOLVED, 0)


Miss = Callable[[Cells], tuple[Floats, Floats | float]]
"""How far some records are from satisfying an equation, and how far they may be."""


def roots(
    column: Number, at: Callable[[Floats | float], tuple[Floats, Floats | float]]
) -> tuple[Floats, Floats, Floats]:
    """Where a miss that is linear in the column is zero, its tolerance to each side, and its slope."""
    span = column.high - column.low + (column.step or 1.0)
    (first, _), (second, _) = at(column.low), at(column.low + span)
    with np.errstate(all="ignore"):
        slope = (second - first) / span
        root = column.low - first / slope
        tolerance = at(np.where(np.isfinite(root), root, column.low))[1]
        is_solvable = np.isfinite(root) & (abs(second - first) > tolerance)
        return np.where(is_solvable, root, np.nan), np.asarray(tolerance / abs(slope)), abs(slope)


def _solve_line(
    table: Table, unknown: int, draft: Draft, miss: Miss, place: Floats
) -> tuple[Floats, Floats, Mask]:
    column = table.columns[unknown]
    assert isinstance(column, Number)

    def at(values: Floats | float) -> tuple[Floats, Floats | float]:
        known = draft.known.copy()
        known[unknown] = values
        return miss(draft.decode(known))

    root, reach, slope = roots(column, at)
    with np.errstate(all="ignore"):
        if column.step:
            first = np.ceil((root - reach) / column.step - 1e-6)
            last = np.floor((root + reach) / column.step + 1e-6)
            count = last - first + 1
            return (
                column.snap(np.nan_to_num(first + np.floor(place * count)) * column.step),
                count,
                ~np.isnan(root),
            )
        # Against a real result only float noise is tolerated, and the density changes by the slope.
        is_point = reach < 1e-5 * (abs(root) + column.warp.scale)
        count = np.where(is_point, 1 / slope, 2 * reach)
        return np.where(is_point, root, root + (2 * place - 1) * reach), count, ~np.isnan(root)


def plan(
    table: Table, hidden: Collection[int], limited: Collection[int], equations: Sequence[Comparison]
) -> list[Solver]:
    """The solvers for records that omit `hidden`. They avoid the columns that a caller has `limited`."""
    planner = _Planner(table, set(hidden), limited)
    planner.solve_keys()
    planner.solve_anchors()
    planner.solve_formulas()
    for equation in equations:
        planner.solve_equation(equation)
    return planner.solvers


class _Planner:
    def __init__(self, table: Table, hidden: set[int], limited: Collection[int]) -> None:
        self.table, self.hidden, self.limited = table, hidden, limited
        self.solvers: list[Solver] = []
        self.derived = {relation.result for relation in table.relations}
        self.relied_on: set[int] = set()
        """Columns that a solution has used, and that no later one may change."""

    def _add(self, solver: Solver, used: Collection[int] = ()) -> None:
        self.solvers.append(solver)
        self.hidden.remove(solver.unknown)
        self.relied_on.update(used)

    def _unknowns(self, columns: Collection[int]) -> list[int]:
        """The hidden ones among these columns and, for a derived one, among its inputs in turn."""
        found = [index for index in columns if index in self.hidden]
        deeper = [self._unknowns(self.table.sources[index]) for index in found if index in self.derived]
        return list(dict.fromkeys([*found, *(index for more in deeper for index in more)]))

    def _solvable(self, unknowns: Sequence[int]) -> dict[int, tuple[bool, float]]:
        """With how well each suits: a fine step rarely falls between two solutions."""
        return {
            index: (
                index not in self.limited,
                (column.high - column.low) / column.step if column.step else np.inf,
            )
            for index in unknowns
            if isinstance(column := self.table.columns[index], Number) and index not in self.relied_on
        }

    def solve_keys(self) -> None:
        lookups = [relation for relation in self.table.relations if isinstance(relation, Lookup)]
        keys_per_value = {lookup.result: len(lookup.table) / len(set(lookup.table)) for lookup in lookups}
        lookups.sort(key=lambda lookup: keys_per_value[lookup.result])
        for lookup in lookups * 2:
            is_open = lookup.key in self.hidden and (
                lookup.key not in self.derived or self._unknowns(self.table.sources[lookup.key])
            )
            if is_open and lookup.result not in self.hidden and keys_per_value[lookup.result] <= _FEW_KEYS:
                self._add(KeySolver(self.table, lookup.key, lookup))

    def solve_anchors(self) -> None:
        for index in reversed(self.table.in_order):
            time = self.table.columns[index]
            if isinstance(time, Time) and time.anchor in self.hidden and index not in self.hidden:
                anchor = self.table.columns[time.anchor]
                assert isinstance(anchor, Time)
                # Draw whichever varies less, the gap or the anchor, and let the other follow.
                is_loose = anchor.anchor in self.hidden
                if time.spread < ((anchor.high - anchor.low) * 2 / 3 if is_loose else anchor.spread):
                    self._add(AnchorSolver(self.table, index))

    def solve_formulas(self) -> None:
        formulas = [r for r in self.table.relations if isinstance(r, Formula) and r.result not in self.hidden]
        for formula in sorted(formulas, key=lambda formula: len(self._unknowns(formula.inputs))):
            unknowns = self._unknowns(formula.inputs)
            if suits := self._solvable(unknowns):
                unknown = max(suits, key=lambda index: (index not in self.derived, suits[index]))
                between = len(self.derived.intersection(unknowns) - {unknown})
                self._add(FormulaSolver(self.table, unknown, formula, between), unknowns)

    def solve_equation(self, equation: Comparison) -> None:
        if suits := self._solvable([index for index in equation.inputs if index in self.hidden]):
            unknown = max(suits, key=lambda index: (index in self.derived, suits[index]))
            self._add(EquationSolver(self.table, unknown, equation), self._unknowns(equation.inputs))
