"""Finds the arithmetic between columns.

Robust regression suggests which columns take part: on the values for sums, and on their logarithms for
products. The constants are then made as simple as the rows allow, and a formula is kept only if it gives the
result to its last digit far more often than chance would.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import numpy as np

from densor.schemas.cancellation import checkpoint
from densor.schemas.layout import OMITTED, Cells, Floats
from densor.tables.columns.number import Number
from densor.tables.inference.numbers import FEW_VALUES
from densor.tables.inference.regression import sparse_weights
from densor.tables.relations.base import Columns
from densor.tables.relations.formula import TIME_UNITS, Formula, Term, total

Sum = tuple[Term, ...]

LEAST_SHARE, LEAST_LIFT, LEAST_ROWS = 0.5, 0.5, 20
"""Of the rows that chance would not explain, a formula must explain this share, and this many."""
LEAST_VARIED_SHARE = 0.8
MOST_VARIANTS, LEAST_VARIANT_SHARE, LEAST_VARIANT_ROWS = 8, 0.005, 10

_FITTED_ROWS, _JUDGED_ROWS = 500, 2000
_MOST_FEATURES, _MOST_TERMS, _MOST_WEIGHTED, _MOST_FOR_PRODUCTS = 40, 12, 4, 10
_NUDGES = (-5, -4, -3, -2, 2, 3, 4, 5)


class FormulaSearch:
    def __init__(self, columns: Columns, cells: Cells) -> None:
        self.columns = columns
        self.cells = cells[:, np.random.default_rng(0).permutation(cells.shape[1])[:_JUDGED_ROWS]]
        self.numbers = [
            i
            for i, c in enumerate(columns)
            if isinstance(c, Number) and c.low < c.high and c.high - c.low < 1e100
        ]
        self.redundant: set[int] = set()
        """Exact sums of earlier columns, beside which a regression would have no single answer."""
        values = self.cells[self.numbers, :_FITTED_ROWS]
        ranks = np.array([np.sort(row).searchsorted(row) for row in values], np.float64).reshape(values.shape)
        is_filled = np.isfinite(values)
        means = (ranks * is_filled).sum(axis=1, keepdims=True) / is_filled.sum(axis=1, keepdims=True).clip(1)
        ranks = (ranks - means) * is_filled
        ranks /= np.linalg.norm(ranks, axis=1, keepdims=True) + 1e-9
        by_correlation = np.array(self.numbers, int)[np.argsort(-abs(ranks @ ranks.T), axis=1)]
        self.alike = dict(zip(self.numbers, by_correlation, strict=True))
        """For each number, the others from the most correlated down."""

    def run(self) -> list[Formula]:
        """The best come first. Several may have the same result, or depend on each other in a circle."""
        found: list[Formula] = []
        for index in self.numbers:
            for suggest in self._durations, self._pairs, self._sums, self._products, self._sums_of_products:
                checkpoint()
                judged = [
                    formula for result, terms in suggest(index) if (formula := self._judged(result, terms))
                ]
                found += judged
                if (
                    any(formula.share == 1 and _is_unrounded(formula) for formula in judged)
                    and suggest != self._durations
                ):
                    self.redundant.add(index)
                if any(formula.share == 1 and len(formula.variants) == 1 for formula in judged):
                    break
        return sorted(found, key=_merit, reverse=True)

    def _earlier(self, index: int, most: int) -> list[int]:
        """A dependence shows at its last column, so earlier ones are enough."""
        return sorted([other for other in self.alike[index].tolist() if other < index][:most])

    def _durations(self, index: int) -> Iterator[tuple[int, Sum]]:
        times = [other for other, column in enumerate(self.columns) if column.scale == "date"][:6]
        for first, second in combinations(times, 2):
            seconds = total(((1, (second,)), (-1, (first,))), self.columns, self.cells)[0]
            for unit, sign in product(TIME_UNITS, (1, -1)):
                if (abs(sign * seconds / unit - self.cells[index]) < 1).mean() > LEAST_SHARE / 2:
                    yield index, ((sign / unit, (second,)), (-sign / unit, (first,)))

    def _pairs(self, index: int) -> Iterator[tuple[int, Sum]]:
        """Equal columns, and rates. Mostly equal ones need not correlate well, so several are tried."""
        for other in self._earlier(index, 4):
            with np.errstate(all="ignore"):
                ratios = np.sort(np.log(abs(self.cells[index, :200] / self.cells[other, :200])))
            if (np.diff(ratios[np.isfinite(ratios)]) < 2e-4).sum() >= 0.25 * np.isfinite(ratios).sum() > 0:
                yield from ((index, ((1.0, (other,)),)), (other, ((1.0, (index,)),)))
        for other in self._earlier(index, 2):
            yield from self._oriented(index, [other])

    def _sums(self, index: int) -> Iterator[tuple[int, Sum]]:
        earlier = [other for other in self.alike[index].tolist() if other < index][:_MOST_FEATURES]
        others = self._filled_together(index, [other for other in earlier if other not in self.redundant])
        return self._oriented(index, sorted(others))

    def _filled_together(self, index: int, others: Sequence[int]) -> list[int]:
        """Without those whose empty cells would leave too few whole rows. The first have priority."""
        kept: list[int] = []
        is_whole = np.isfinite(self.cells[index])
        for other in others:
            still_whole = is_whole & np.isfinite(self.cells[other])
            if still_whole.sum() >= min(is_whole.sum(), 2 * LEAST_ROWS + 3 * len(kept)):
                kept, is_whole = [*kept, other], still_whole
        return kept

    def _oriented(self, index: int, others: Sequence[int]) -> Iterator[tuple[int, Sum]]:
        """A sum solved for each of its columns in turn."""
        for terms in self._regressed(index, [(other,) for other in others]):
            yield index, terms
            for weight, (other,) in terms if len(terms) == 1 or all(abs(w) == 1 for w, _ in terms) else ():
                rest = [(-w / weight, factors) for w, factors in terms if factors != (other,)]
                yield other, (*rest, (float(f"{1 / weight:.9g}"), (index,)))

    def _sums_of_products(self, index: int) -> Iterator[tuple[int, Sum]]:
        if len(self.numbers) <= _MOST_FOR_PRODUCTS:
            others = [other for other in self.numbers if other not in self.redundant and other != index]
            others = self._filled_together(index, others)
            for terms in self._regressed(index, [*((other,) for other in others), *combinations(others, 2)]):
                yield index, terms

    def _regressed(self, index: int, features: Sequence[tuple[int, ...]]) -> Iterator[Sum]:
        used = list({index, *(other for factors in features for other in factors)})
        cells = self.cells[:, np.isfinite(self.cells[used]).all(axis=0)][:, :_FITTED_ROWS]
        if not features or cells.shape[1] < LEAST_ROWS + len(features):
            return
        values = np.nan_to_num([cells[list(factors)].prod(axis=0) for factors in features])
        if (weights := sparse_weights(values, cells[index])) is None or not weights.any():
            return
        if np.count_nonzero(weights) < len(weights):  # Alone, the needed ones get sharper weights.
            again = sparse_weights(values[weights != 0], cells[index])
            weights[weights != 0] = weights[weights != 0] if again is None else again
        if np.count_nonzero(weights) > _MOST_TERMS:
            return
        signs = np.round(weights / (1 if abs(abs(weights) - 1).min() < 0.1 else abs(weights).max() or 1))
        residuals = (cells[index] - option @ values for option in (signs, weights))
        if not any(_has_repeats(own, self.columns[index].step) for own in residuals):
            return
        most_digits = {1: (2, 4, 9)}.get(
            int(np.count_nonzero(weights)), (2, 3) * bool(np.count_nonzero(weights) <= _MOST_WEIGHTED)
        )
        options = [signs, *(np.array([float(f"{w:.{digits}g}") for w in weights]) for digits in most_digits)]
        for option in dict.fromkeys(tuple(option.tolist()) for option in options):
            if any(option):
                yield tuple(
                    (weight, factors) for weight, factors in zip(option, features, strict=True) if weight
                )

    def _products(self, index: int) -> Iterator[tuple[int, Sum]]:
        closest = [other for other in self.alike[index].tolist() if other != index][: _MOST_FEATURES // 2]
        others = sorted(self._filled_together(index, closest))
        is_usable = (abs(self.cells[index]) > 0) & np.isfinite(self.cells[others]).all(axis=0)
        cells = self.cells[:, is_usable][:, :_FITTED_ROWS]
        if len(others) < 2 or cells.shape[1] < LEAST_ROWS + len(others):
            return
        readings = (tuple(self._factor(other, sign) for other in others) for sign in (0, -1, 1))
        for factors in dict.fromkeys(readings):
            sizes = abs(np.array([total(factor, self.columns, cells)[0] for factor in factors]))
            powers = sparse_weights(np.log(np.where(sizes > 0, sizes, 1)), np.log(abs(cells[index])))
            if powers is not None and set(powers.round()) <= {0, 1} and 2 <= powers.round().sum() <= 4:
                chosen = product(
                    *(factor for factor, power in zip(factors, powers.round(), strict=True) if power)
                )
                yield (
                    index,
                    tuple(
                        (float(np.prod([w for w, _ in terms])), sum((f for _, f in terms), ()))
                        for terms in chosen
                    ),
                )

    def _factor(self, index: int, sign: int) -> Sum:
        """With a sign, what a share or a percentage leaves or adds up to, such as 1 - discount."""
        low, high = self.columns[index].extent
        if (
            sign
            and low >= 0
            and high < 100
            and len(np.unique(self.cells[index])) <= 2 * FEW_VALUES
            and (high < 1 or low == 0)
        ):
            return (1.0, ()), (sign * (1 if high < 1 else 0.01), (index,))
        return ((1.0, (index,)),)

    def _judged(self, result: int, terms: Sum) -> Formula | None:
        """The best formula with these terms, if it is good enough."""
        plain = Formula(result=result, terms=terms)
        inputs = plain.inputs
        is_late = any(self.columns[index].calendar for index in inputs) and not self.columns[result].calendar
        if is_late:
            return None
        base, values = total(terms, self.columns, self.cells)[0], self.cells[result]
        cells = self.cells[:, np.isfinite(base) & np.isfinite(values)]
        if cells.shape[1] < LEAST_ROWS:
            return None
        options = [self._with_variants(plain, cells, by_rate) for by_rate in (False, True)]
        if not _is_unrounded(best := max(options, key=_merit)) and 0.3 < best.share < 0.99:
            by_rate = best is options[1]
            options += [self._with_variants(plain.changed(rounding=way), cells, by_rate) for way in (-1, 1)]
        best = max(options, key=_merit)
        return (
            best
            if best.share >= (LEAST_SHARE if len(best.variants) == 1 else LEAST_VARIED_SHARE)
            and self._beats_chance(best, cells)
            else None
        )

    def _with_variants(self, formula: Formula, cells: Cells, by_rate: bool) -> Formula:
        """Greedily, the rates or the offsets that explain the most rows not yet explained."""
        base, values = total(formula.terms, self.columns, cells)[0], cells[formula.result]
        step = self.columns[formula.result].step
        aim = values - formula.rounding * step / 2
        slack = np.broadcast_to(formula.tolerance(self.columns, cells), values.shape)
        rows = np.flatnonzero(np.isfinite(values) & ((base != 0) & (abs(values) > 10 * step) | (not by_rate)))
        # The largest rows pin a rate down most sharply.
        rows = np.r_[rows[:200], rows[np.argsort(-abs(base[rows]))[:40]]]
        exact, within = (
            (aim[rows] / base[rows], slack[rows] / abs(base[rows]))
            if by_rate
            else ((aim - base)[rows], slack[rows])
        )
        constants = np.unique(_simplest(exact, within))
        digits = [len(f"{constant:.12g}".strip("-0.")) for constant in constants]
        constants = constants[np.argsort(digits, kind="stable")]
        tried = [(c, 0.0) if by_rate else (1.0, c + 0.0) for c in constants.tolist() if c or not by_rate] or [
            (1.0, 0.0)
        ]
        holds = formula.changed(variants=tuple(tried)).matches(self.columns, cells) > 0
        variants: list[tuple[float, float]] = []
        shares: list[float] = []
        # Between coarse values, a few rates fit any close correlation.
        is_coarse = by_rate and np.nanmedian(abs(values)) < 300 * step
        while len(variants) < (1 if is_coarse else MOST_VARIANTS):
            best = int(holds.sum(axis=1).argmax())
            if variants and holds[best].sum() < max(LEAST_VARIANT_SHARE * len(values), LEAST_VARIANT_ROWS):
                break
            variants.append(tried[best])
            shares.append(float(holds[best].mean()))
            holds = holds & ~holds[best]
        return formula.changed(variants=tuple(variants), shares=tuple(shares))

    def _beats_chance(self, formula: Formula, cells: Cells) -> bool:
        """Chance is as many guesses of the commonest values, or the same formula on other results.

        Those are shuffled, or moved by a few steps, which tells a formula from a close correlation.
        """
        counts = np.sort(np.unique(cells[formula.result], return_counts=True)[1])
        values, step = cells[formula.result], self.columns[formula.result].step
        chance, changed = counts[-len(formula.variants) :].sum() / cells.shape[1], cells.copy()
        for others in np.roll(values, 1), *(values + steps * step for steps in _NUDGES if step):
            changed[formula.result] = others
            chance = max(chance, 1 - formula.broken(self.columns, changed).mean())
        # A network learns a few values well enough, unless they follow without exception.
        is_worthwhile = len(counts) > FEW_VALUES * len(formula.variants) ** 0.5 or (
            formula.share > 0.99 and len(formula.variants) == 1
        )
        gain = formula.share - chance
        return bool(
            is_worthwhile and gain >= LEAST_LIFT * (1 - chance) and gain * cells.shape[1] >= LEAST_ROWS
        )


def _merit(formula: Formula) -> tuple[float, ...]:
    """Each variant must pay for itself. Of equals, a total of parts reads best, and then the later column."""
    is_plain = all(weight == 1 for weight, _ in formula.terms) and formula.variants[0] == (1, 0)
    cost = (
        LEAST_VARIANT_SHARE * len(formula.variants) + 1e-4 * len(formula.terms) + 0.02 * abs(formula.rounding)
    )
    digits = sum(
        len(f"{number:.9g}")
        for number in (*formula.variants[0], *(abs(weight) for weight, _ in formula.terms))
    )
    return round(formula.share - cost, 4), is_plain, -digits, formula.result


def _is_unrounded(formula: Formula) -> bool:
    is_linear = all(len(factors) == 1 and not weight % 1 for weight, factors in formula.terms)
    return is_linear and all(rate == 1 for rate, _ in formula.variants)


def _has_repeats(residuals: Floats, step: float) -> bool:
    """Whether a few offsets might explain most of them. It spares the full search on most suggestions."""
    width = step or 1e-5 * float(np.median(abs(residuals))) + 1e-9
    counts = np.sort(np.unique((residuals / width).round(), return_counts=True)[1])
    return bool(counts[-2 * MOST_VARIANTS :].sum() >= LEAST_SHARE * len(residuals))


def _simplest(values: Floats, within: Floats) -> Floats:
    """For each value, the number with the fewest decimals that lies so near it."""
    simplest = values.copy()
    for decimals in range(12, -1, -1):
        rounded = values.round(decimals)
        simplest = np.where(abs(rounded - values) <= within * 0.999, rounded, simplest)
    return simplest


def with_shares(formula: Formula, columns: Columns, cells: Cells) -> Formula:
    """Among the rows that it applies to, the share that each variant is the first to explain."""
    values = formula.values(columns, cells)
    holds = (formula.matches(columns, cells, values) > 0)[:, values[0] != OMITTED]
    firsts = holds & (holds.cumsum(axis=0) == 1)
    return formula.changed(shares=tuple(firsts.mean(axis=1).clip(min=1e-9).tolist()))
