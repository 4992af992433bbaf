"""The values of one column that a condition allows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from densor.schemas.conditions import Condition, OneOf, Range
from densor.schemas.errors import InputError
from densor.schemas.layout import Floats, Limit, Mask
from densor.tables.columns.base import Column, PlainColumn, Spans, ends, within
from densor.tables.text.spelling import shown


@dataclass(frozen=True, eq=False)
class Region:
    column: Column
    variables: tuple[int, ...]
    spans: Spans
    null: bool
    is_asked: bool = False
    """Whether a caller asked for it, as against it being the trained range."""

    @cached_property
    def limits(self) -> dict[int, Limit]:
        """What each of the column's variables may be. Together they allow at least the region."""
        limits = self.column.limits(self.spans, self.null)
        limits = [limit._replace(skipped=None) for limit in limits] if self.is_asked else limits
        return dict(zip(self.variables, limits, strict=True))

    @property
    def exact(self) -> bool:
        """Whether the limits allow nothing but the region."""
        return isinstance(self.column, PlainColumn) or not len(self.spans)

    @property
    def is_empty(self) -> bool:
        return not len(self.spans) and not (self.null and self.column.nullable)

    def contains(self, cells: Floats) -> Mask:
        inside = within(self.spans, cells)
        return inside | np.isnan(cells) if self.null else inside

    def __and__(self, other: Self) -> Self:
        lows = np.maximum.outer(self.spans[:, 0], other.spans[:, 0])
        highs = np.minimum.outer(self.spans[:, 1], other.spans[:, 1])
        return replace(
            self,
            spans=np.stack([lows, highs], -1)[lows <= highs],
            null=self.null and other.null,
            is_asked=self.is_asked or other.is_asked,
        )


def allowed_by(column: Column, condition: Condition) -> tuple[Spans, bool]:
    """The spans that a condition allows, and whether it allows an empty cell."""
    if isinstance(condition, Range):
        spans = column.between(condition.min, condition.max)
        if column.ordered and not len(spans) and np.greater(*ends(column, condition.min, condition.max)):
            raise InputError(
                f"min {shown(condition.min)} is above max {shown(condition.max)}", type="impossible"
            )
        return spans, False
    values = condition.values if isinstance(condition, OneOf) else [condition]
    cells = np.array([column.exactly(value) for value in values])
    points = np.unique(cells[~np.isnan(cells)])
    return np.c_[points, points], bool(np.isnan(cells).any())
