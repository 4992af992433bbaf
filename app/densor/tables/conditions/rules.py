"""A caller's rules between columns, as tests on cells. An empty cell breaks no rule."""

from collections.abc import Mapping, Sequence

import numpy as np

from densor.schemas.conditions import Product, Rule, Side
from densor.schemas.errors import InputError
from densor.schemas.layout import Cells, Floats, Mask
from densor.tables.columns.base import Column
from densor.tables.columns.labels import Labels
from densor.tables.relations.formula import Term, total

_BROKEN_AT = {"<": (0, 1), "<=": (1,), "==": (-1, 1), "!=": (0,), ">=": (-1,), ">": (-1, 0)}
"""The signs of left - right that break a rule."""

_ROUNDING = 1e-14


def _products(side: Side) -> Sequence[Product]:
    if isinstance(side, str):
        return [Product(columns=[side])]
    if isinstance(side, dict):
        return [Product(columns=[name], weight=weight) for name, weight in side.items()]
    return side if isinstance(side, list) else [Product(weight=side)]


def names_in(side: Side) -> list[str]:
    return [name for product in _products(side) for name in product.columns]


class Comparison:
    def __init__(self, rule: Rule, columns: Sequence[Column], places: Mapping[str, int]) -> None:
        self.rule, self.columns = rule, columns
        self.terms: tuple[Term, ...] = tuple(
            (sign * product.weight, tuple(places[name] for name in product.columns))
            for side, sign in ((rule.left, 1), (rule.right, -1))
            for product in _products(side)
        )
        self.inputs = tuple(dict.fromkeys(places.values()))
        self._codes = _text_codes(rule, {place: columns[place] for place in self.inputs})
        # A product of cents falls between cents, and a column that equals it holds it rounded.
        lone = [columns[places[side]].step for side in (rule.left, rule.right) if isinstance(side, str)]
        is_scaled = any(len(factors) > 1 or weight % 1 for weight, factors in self.terms if factors)
        self._slack = lone[0] / 2 if lone and is_scaled and rule.op in ("==", "!=") else 0.0

    @property
    def is_equation(self) -> bool:
        return self.rule.op == "==" and self.rule.weight is None and not self._codes

    def difference(self, cells: Cells) -> tuple[Floats, Floats]:
        """left - right, NaN for an empty cell, and a tolerance within which 0.1 + 0.2 equals 0.3."""
        if self._codes:
            left, right = (
                self._codes[i][np.fmin(cells[i], len(self._codes[i]) - 1).astype(np.intp)]
                for _, (i,) in self.terms
            )
            return left - right, np.zeros(len(left))
        difference, size = total(self.terms, self.columns, cells)
        return difference, size * _ROUNDING + self._slack

    def holds(self, cells: Cells) -> Mask:
        difference, slack = self.difference(cells)
        return ~np.isin(np.where(abs(difference) <= slack, 0, np.sign(difference)), _BROKEN_AT[self.rule.op])

    def is_vacuous(self, cells: Cells) -> Mask:
        return np.isnan(self.difference(cells)[0])


def _text_codes(rule: Rule, columns: Mapping[int, Column]) -> dict[int, Floats]:
    """A number for each label, equal where the text is. The last, NaN, serves the pool and empty cells."""
    text = {
        place: column for place, column in columns.items() if isinstance(column, Labels) and column.holds_text
    }
    is_pair = isinstance(rule.left, str) and isinstance(rule.right, str) and len(text) == len(columns)
    if text and (not is_pair or rule.op not in ("==", "!=")):
        raise InputError(
            f"{next(iter(text.values())).name!r} holds text, so it can only be == or != another text column"
        )
    codes = {label: code for code, label in enumerate(label for c in text.values() for label in c.labels)}
    return {place: np.array([*map(codes.get, column.labels), np.nan]) for place, column in text.items()}
