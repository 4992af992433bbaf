"""Categories and booleans. A cell is a label's place in the vocabulary, and the next place is the pool."""

import math
from collections import Counter
from datetime import date, time, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from densor.schemas.errors import InputError
from densor.schemas.layout import ABSENT, NULL, Floats, Limit
from densor.tables.columns.base import (
    LOG_UNSEEN,
    Noise,
    PlainColumn,
    Spans,
    polars_dtype,
    within,
)
from densor.tables.stand_ins.base import Dice
from densor.tables.stand_ins.choice import AnyStandIn
from densor.tables.text.numbers import PLAIN
from densor.tables.text.series import is_text, parse_distinct
from densor.tables.text.spelling import SPACE, TRUTH, folded, is_missing, shown

Label = bool | int | float | str

POOL = "<other>"
MOST_CLASSES = 254


class Classes:
    """The class of each cell, and the cell's share of that class. The pool comes last in both."""

    def __init__(self, labels: int, groups: tuple[tuple[int, ...], ...], pooled: int) -> None:
        sizes = [len(group) for group in groups]
        own = labels - sum(sizes)
        self.count = own + len(groups) + bool(pooled)
        grouped = np.repeat(np.arange(len(groups)), sizes)
        rows = np.array([count for group in groups for count in group], np.float64)
        self.of_cell = np.r_[np.arange(own), own + grouped, self.count - 1 if pooled else ABSENT]
        self.share = np.r_[np.ones(own), rows / np.bincount(grouped, rows)[grouped], bool(pooled)]


class Labels(PlainColumn):
    """A choice among the labels that training showed often enough."""

    kind: Literal["category", "boolean"] = "category"
    spelling: None = None
    labels: tuple[Label, ...]
    groups: tuple[tuple[int, ...], ...] = ()
    """The last labels share classes, so that a huge vocabulary stays cheap. Their rows, by class."""
    pooled: int = 0
    """The number of distinct values too rare to keep."""
    pool_share: float = 0.0
    na_is_label: bool = False
    stand_in: AnyStandIn | None = None
    """For rare labels in samples. Codes may refer to another table, so they keep to the kept ones."""

    ordered: ClassVar[bool] = False

    @property
    def unseen_share(self) -> float:
        return self.pool_share

    def as_feature(self, cells: Floats) -> pl.Series:
        return super().as_feature(cells).cast(pl.String)

    @cached_property
    def grouping(self) -> Classes:
        return Classes(len(self.labels), self.groups, self.pooled)

    @property
    def classes(self) -> int:
        return self.grouping.count + self.nullable

    @property
    def valued(self) -> int:
        return super().valued - bool(self.pooled)

    @property
    def holds_text(self) -> bool:
        return self.dtype[0] in ("String", "Categorical")

    @property
    def takes(self) -> set[str] | None:
        return {"numbers", "true or false"} if self.kind == "boolean" and not self.holds_text else None

    def as_written(self, cell: float, sent: Any) -> Any:
        return sent if cell == len(self.labels) else super().as_written(cell, sent)

    @cached_property
    def _cells(self) -> dict[Any, float]:
        return {None: NULL} | {label: float(cell) for cell, label in enumerate(self.labels)}

    @cached_property
    def _loose_cells(self) -> dict[Any, float]:
        """Cells by folded spelling and by numeric or truth value, wherever that points to one label."""
        pairs = [(key, float(cell)) for cell, label in enumerate(self.labels) for key in self._keys(label)]
        uses = Counter(key for key, _ in pairs)
        return {key: cell for key, cell in pairs if uses[key] == 1}

    def _keys(self, label: Label) -> set[Any]:
        if not isinstance(label, str):
            return {label}
        return {folded(label), _meaning(label, truth=self.kind == "boolean")} - {None}

    def parse(self, value: Any) -> float:
        try:
            return self._cells[value]
        except (KeyError, TypeError):
            return (
                self._parse_text(value.strip(SPACE)) if isinstance(value, str) else self._parse_other(value)
            )

    def _parse_text(self, text: str) -> float:
        cell = self._cells.get(text, self._loose_cells.get(folded(text)))
        if cell is not None:
            return cell
        if is_missing(text) and not (self.na_is_label and text.lower() == "na"):
            return NULL
        if self.holds_text and self.kind != "boolean":
            return float(len(self.labels))
        meaning = _meaning(text, truth=self.kind == "boolean")
        if meaning is None and self.kind == "boolean" and not self.holds_text:
            raise InputError(f"expected true or false, got {shown(text)}")
        return self._loose_cells.get(meaning, float(len(self.labels)))

    def _parse_other(self, value: Any) -> float:
        if isinstance(value, np.generic):
            return self.parse(value.item())
        if isinstance(value, date | time | timedelta) or (isinstance(value, Decimal) and self.holds_text):
            return self._parse_text(str(value))
        if not isinstance(value, int | float | Decimal) or value != value or abs(value) == math.inf:
            raise InputError(f"expected a label, got {shown(value)}")
        if isinstance(value, bool) and self.kind != "boolean":
            return self._parse_text(str(value))
        key = float(value) if isinstance(value, Decimal) and value % 1 else value
        return self._loose_cells.get(key, float(len(self.labels)))

    @cached_property
    def _enum(self) -> pl.Enum:
        return pl.Enum([str(label) for label in self.labels])

    def parse_series(self, series: pl.Series) -> Floats:
        if is_text(series):
            places = series.cast(pl.String).cast(self._enum, strict=False).to_physical()
            return parse_distinct(series, self.parse, places.cast(pl.Float64).to_numpy())
        if self.labels == (0, 1) and (series.dtype.is_numeric() or series.dtype == pl.Boolean):
            bits = series.cast(pl.Float64).to_numpy()
            return parse_distinct(series, self.parse, np.where((bits == 0) | (bits == 1), bits, np.nan))
        return parse_distinct(series, self.parse)

    @cached_property
    def _shown(self) -> list[Label | None]:
        return [*self.labels, POOL if self.holds_text else None, None]

    @cached_property
    def _shown_series(self) -> pl.Series:
        return pl.Series(self.name, self._shown, polars_dtype(self.dtype))

    def _places(self, cells: Floats) -> NDArray[np.uint32]:
        return np.fmin(cells, len(self.labels) + 1).astype(np.uint32)

    def to_series(self, cells: Floats) -> pl.Series:
        return self._shown_series.gather(self._places(cells))

    def to_values(self, cells: Floats) -> list[Any]:
        return list(map(self._shown.__getitem__, self._places(cells).tolist()))

    def scoring_tables(self) -> tuple[NDArray[np.int32], Floats, NDArray[np.bool_]]:
        """State, offset and "unseen" for each label, then the pool, an omitted cell and an empty one."""
        grouping, null = self.grouping, self.null_class
        pool_offset = -math.log(self.pooled + 1) if self.pooled else LOG_UNSEEN
        states = np.r_[grouping.of_cell, ABSENT, ABSENT if null is None else null]
        offsets = np.r_[np.log(grouping.share[:-1]), pool_offset, 0, 0 if self.nullable else LOG_UNSEEN]
        unseen = np.r_[np.zeros(len(self.labels), bool), True, False, not self.nullable]
        return states.astype(np.int32), offsets, unseen

    def decode(self, state: NDArray[np.int32], centre: Floats, spans: Spans | None, noise: Noise) -> Floats:
        grouping = self.grouping
        if not self.groups:
            cells = np.r_[np.arange(grouping.count), NULL]
            return np.asarray(cells[np.minimum(state, grouping.count)])
        running = np.r_[0, self._shares(spans).cumsum()]
        classes = grouping.of_cell[: len(self.labels) + bool(self.pooled)]
        edges = running[classes.searchsorted(np.arange(grouping.count + 1))]
        chosen = state.clip(0, grouping.count - 1)
        points = edges[chosen] + noise().clip(1e-9, 1 - 1e-9) * np.diff(edges)[chosen]
        return np.where(state == chosen, running.searchsorted(points) - 1.0, NULL)

    def _shares(self, spans: Spans | None) -> Floats:
        share: Floats = self.grouping.share
        return share if spans is None else share * within(spans, np.arange(len(share), dtype=np.float64))

    def span(self, low: float, high: float) -> Spans:
        return np.array([[low, high]])

    def between(self, low: Any, high: Any) -> Spans:
        if self.holds_text or isinstance(low, str) or isinstance(high, str):
            raise InputError('a range needs numbers or times; for labels use {"in": [...]}')
        numbers = np.array(self.labels, np.float64)
        least, most = -np.inf if low is None else low, np.inf if high is None else high
        is_inside = (numbers >= least) & (numbers <= most)
        return np.flatnonzero(is_inside).repeat(2).reshape(-1, 2).astype(np.float64)

    def exactly(self, value: Any) -> float:
        # The pool is no stand-in for a rare label: a record that shows it would not comply.
        if (cell := self.parse(value)) == len(self.labels) and not (self.pooled and value == POOL):
            raise InputError(f"{shown(value)} is not among the labels that the model kept", type="impossible")
        return cell

    @property
    def trained(self) -> Spans | None:
        return (
            self.span(0, len(self.labels) - 1) if self.pooled and self.labels and not self.stand_in else None
        )

    def rare_rows(self, cells: Floats) -> NDArray[np.int64]:
        return np.flatnonzero(cells == len(self.labels)) if self.stand_in else super().rare_rows(cells)

    def stand_ins(self, dice: Dice) -> pl.Series:
        assert self.stand_in is not None
        return self.stand_in.make(dice.named(self.name))

    def ordinary(self, cells: Floats) -> Floats:
        return np.asarray(self._numbers[self._places(cells)])

    @cached_property
    def _numbers(self) -> Floats:
        return np.array(
            [*([np.nan] * len(self.labels) if self.holds_text else self.labels), np.nan, np.nan], np.float64
        )

    def limits(self, spans: Spans, null: bool) -> list[Limit]:
        grouping = self.grouping
        shares = np.bincount(grouping.of_cell + 1, self._shares(spans), grouping.count + 1)[1:]
        skipped = grouping.count - 1 if self.pooled and not shares[-1] else None
        return [
            Limit(
                np.r_[shares.round(12), [float(null)] * self.nullable],
                skipped=skipped if self.trained is not None else None,
            )
        ]

    @cached_property
    def outcomes(self) -> tuple[Floats, Floats]:
        """Every cell that it can have, and the log of how many values each stands for."""
        cells = np.r_[np.arange(len(self.labels) + bool(self.pooled)), [NULL] * self.nullable]
        return cells, np.log1p(self.pooled * (cells == len(self.labels)))

    @cached_property
    def keys(self) -> list[str]:
        """Those cells as the keys of a JSON object, but for an empty one."""
        labels = [str(label).lower() if isinstance(label, bool) else str(label) for label in self.labels]
        return labels + [POOL] * bool(self.pooled)

    @cached_property
    def likeliest(self) -> tuple[Floats, Floats]:
        """The commonest cell of each class of kept labels, and its share of the class."""
        of_cell, share = self.grouping.of_cell[:-1], self.grouping.share[:-1]
        ranked = np.lexsort([-share, of_cell])
        cells = ranked[np.diff(of_cell[ranked], prepend=-1) > 0]
        return cells.astype(np.float64), share[cells]

    @property
    def extent(self) -> tuple[float, float]:
        return 0, len(self.labels) - 1

    @property
    def is_noisy(self) -> bool:
        return bool(self.groups)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {
            "labels": list(self.labels[:MOST_CLASSES]),
            "label_count": len(self.labels),
            "pooled": self.pooled,
            "pool_share": self.pool_share,
        }


def _meaning(text: str, truth: bool) -> bool | int | float | None:
    if truth and text.lower() in TRUTH:
        return TRUTH[text.lower()]
    number = PLAIN.read(text)
    return int(text) if number is not None and text.lstrip("+-").isdecimal() and len(text) < 400 else number
