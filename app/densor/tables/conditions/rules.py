"""Rules between columns, as tests on cells. A row with an empty cell in a rule does not break it."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from densor.schemas.conditions import Rule, Side
from densor.schemas.errors import InputError
from densor.schemas.layout import Cells, Floats
from densor.tables.columns.base import Column
from densor.tables.columns.labels import Labels

Holds = Callable[[Cells], NDArray[np.bool_]]

_BROKEN_AT = {"<": (0, 1), "<=": (1,), "==": (-1, 1), "!=": (0,), ">=": (-1,), ">": (-1, 0)}
"""The signs of left - right that break a rule."""

_ROUNDING = 1e-15


def weights_of(side: Side) -> Mapping[str, float]:
    return {side: 1.0} if isinstance(side, str) else side if isinstance(side, dict) else {}


def compile_rule(rule: Rule, columns: Sequence[Column], places: Mapping[str, int]) -> Holds:
    sides = (rule.left, 1.0), (rule.right, -1.0)
    terms = [(places[name], sign * w) for side, sign in sides for name, w in weights_of(side).items()]
    constant = sum(sign * side for side, sign in sides if isinstance(side, int | float))
    lookups = _label_values(rule, {place: columns[place] for place, _ in terms})

    def holds(cells: Cells) -> NDArray[np.bool_]:
        total, size = np.full(cells.shape[1], float(constant)), np.full(cells.shape[1], abs(float(constant)))
        with np.errstate(over="ignore", invalid="ignore"):
            for place, weight in terms:
                values = cells[place]
                if place in lookups:
                    values = lookups[place][np.fmin(values, len(lookups[place]) - 1).astype(np.intp)]
                total, size = total + weight * values, size + abs(weight * values)
        # 0.1 + 0.2 equals 0.3 here.
        is_zero = np.isfinite(total) & (abs(total) <= size * _ROUNDING)
        return ~np.isin(np.where(is_zero, 0, np.sign(total)), _BROKEN_AT[rule.op])

    return holds


def _label_values(rule: Rule, columns: Mapping[int, Column]) -> dict[int, Floats]:
    """The number that each label stands for. The last entry, NaN, serves the pool and empty cells."""
    labels = {place: column for place, column in columns.items() if isinstance(column, Labels)}
    text = [column for column in labels.values() if column.holds_text]
    if not text:
        return {place: np.array([*column.labels, np.nan], np.float64) for place, column in labels.items()}
    is_pair = isinstance(rule.left, str) and isinstance(rule.right, str) and len(text) == len(columns)
    if not is_pair or rule.op not in ("==", "!="):
        raise InputError(f"{text[0].name!r} holds text, so it can only be == or != another text column")
    codes = {label: code for code, label in enumerate(label for c in text for label in c.labels)}
    return {place: np.array([*map(codes.get, column.labels), np.nan]) for place, column in labels.items()}
