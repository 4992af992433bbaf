"""The values of one column that a condition allows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from densor.schemas.conditions import Condition, OneOf, Range
from densor.schemas.errors import InputError
from densor.schemas.layout import Floats, Limit
from densor.tables.columns.base import Spans, within
from densor.tables.columns.labels import POOL, Labels
from densor.tables.columns.number import Number
from densor.tables.columns.time import Time
from densor.tables.text.spelling import shown

AnyColumn = Labels | Number | Time


@dataclass(frozen=True, eq=False)
class Region:
    column: AnyColumn
    variables: tuple[int, ...]
    spans: Spans
    null: bool

    @cached_property
    def limits(self) -> dict[int, Limit]:
        """What each of the column's variables may be. Together they allow at least the region."""
        if isinstance(self.column, Time):
            return dict(zip(self.variables, self.column.limits(self.spans, self.null), strict=True))
        return {self.variables[0]: self.column.limit(self.spans, self.null)}

    @property
    def exact(self) -> bool:
        """Whether the limits allow nothing but the region."""
        return not isinstance(self.column, Time) or not len(self.spans)

    @property
    def is_empty(self) -> bool:
        return not len(self.spans) and not (self.null and self.column.nullable)

    def contains(self, cells: Floats) -> NDArray[np.bool_]:
        inside = within(self.spans, cells)
        return inside | np.isnan(cells) if self.null else inside

    def __and__(self, other: Self) -> Self:
        lows = np.maximum.outer(self.spans[:, 0], other.spans[:, 0])
        highs = np.minimum.outer(self.spans[:, 1], other.spans[:, 1])
        return replace(self, spans=np.stack([lows, highs], -1)[lows <= highs], null=self.null and other.null)


def allowed_by(column: AnyColumn, condition: Condition) -> tuple[Spans, bool]:
    """The spans that a condition allows, and whether it allows an empty cell."""
    if isinstance(condition, Range):
        return _label_range(column, condition) if isinstance(column, Labels) else _range(
            column, condition
        ), False
    values = condition.values if isinstance(condition, OneOf) else [condition]
    cells = np.array([column.parse(value) for value in values])
    points = np.unique(cells[~np.isnan(cells)])
    if isinstance(column, Labels) and not (column.pooled and POOL in values):
        # The pool is no stand-in for a rare label: a record that shows it would not comply.
        points = points[points < len(column.labels)]
        if not len(points) and not np.isnan(cells).any():
            raise InputError(
                f"{shown(values[0])} is not among the labels that the model kept", type="impossible"
            )
    if isinstance(column, Number):
        nearest = column.snap(points)
        points = np.unique(
            nearest[np.isclose(nearest, points, 1.2e-7, 0) & within(column.everything, nearest)]
        )
    return np.c_[points, points], bool(np.isnan(cells).any())


def with_anchors(regions: Mapping[int, Region], everything: Callable[[int], Region]) -> dict[int, Region]:
    """A moment that is drawn as a gap can only reach a narrow region if its anchor is drawn near it."""
    narrowed = dict(regions)
    for region in regions.values():
        moment = region.column
        if isinstance(moment, Time) and moment.anchor is not None and len(region.spans) and not region.null:
            anchor = narrowed.get(moment.anchor) or everything(moment.anchor)
            narrowed[moment.anchor] = anchor & replace(anchor, spans=moment.anchor_span(region.spans))
    return narrowed


def trained(column: AnyColumn) -> Spans | None:
    """The values that samples keep to, or None where the model can produce no others."""
    if not isinstance(column, Labels):
        return column.span(column.low, column.high)
    return (
        column.span(0, len(column.labels) - 1)
        if column.pooled and column.labels and not column.holds_text
        else None
    )


def _range(column: Number | Time, limits: Range) -> Spans:
    low = -math.inf if limits.min is None else column.parse(limits.min)
    high = math.inf if limits.max is None else column.parse(limits.max)
    if math.isnan(low) or math.isnan(high):
        raise InputError("the ends of a range cannot be empty")
    if low > high:
        raise InputError(f"min {shown(limits.min)} is above max {shown(limits.max)}", type="impossible")
    return column.span(low, high)


def _label_range(column: Labels, limits: Range) -> Spans:
    low, high = (
        -math.inf if limits.min is None else limits.min,
        math.inf if limits.max is None else limits.max,
    )
    if column.holds_text or isinstance(low, str) or isinstance(high, str):
        raise InputError('a range needs numbers or times; for labels use {"in": [...]}')
    cells = np.flatnonzero([low <= label <= high for label in column.labels])  # type: ignore[operator]
    return np.column_stack([cells, cells]).astype(np.float64)
