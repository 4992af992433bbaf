"""Real rows against synthetic ones, column by column and pair by pair."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from densor.schemas.layout import Cells, Floats
from densor.tables.columns.base import Column
from densor.tables.text.dates import DAY

if TYPE_CHECKING:
    from densor.tables.table import Table

Codes = NDArray[np.intp]

_HISTOGRAM_BINS = 30
_SHOWN_LABELS = 8
_PAIR_BINS = 7
_SIMULATED = 1000


@dataclass(frozen=True)
class Distance:
    """Between two samples of so many rows, given as their shares of some bins."""

    first: Floats
    second: Floats
    rows: int

    @property
    def total_variation(self) -> float:
        """The share of rows that would have to move to another bin for the two to agree."""
        return float(np.abs(self.first - self.second).sum() / 2)

    @property
    def chance(self) -> float:
        """What two samples of this size from one distribution give on average."""
        pooled = (self.first + self.second) / 2
        return float(np.sqrt(pooled * (1 - pooled) / (np.pi * self.rows)).sum())

    @cached_property
    def chance_limit(self) -> float:
        """What such samples stay under 19 times in 20."""
        pooled = (self.first + self.second).ravel() / 2
        draws = np.random.default_rng(0).multinomial(self.rows, pooled / pooled.sum(), (2, _SIMULATED))
        return float(np.quantile(np.abs(draws[0] - draws[1]).sum(axis=1), 0.95) / 2 / self.rows)

    @property
    def excess(self) -> float:
        return self.total_variation - self.chance

    @property
    def is_beyond_chance(self) -> bool:
        return self.total_variation > self.chance_limit + 1e-9


class ColumnFit(NamedTuple):
    name: str
    is_label: bool
    bins: list[str]
    """Each label, or the value at which each bin starts."""
    real: list[float]
    synthetic: list[float]
    empty: tuple[float, float]
    """The share of empty cells, real then synthetic."""
    distance: Distance


class PairFit(NamedTuple):
    names: tuple[str, str]
    real: Floats
    """The share of rows in each pair of bins."""
    synthetic: Floats
    distance: Distance
    dependence: float
    """Cramér's V of the real rows."""


def cramers_v(joint: Floats) -> float:
    """0 for independent columns, 1 where one fixes the other."""
    joint = joint[joint.any(axis=1)][:, joint.any(axis=0)]
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    return float(np.sqrt(((joint - independent) ** 2 / independent).sum() / max(min(joint.shape) - 1, 1)))


def column_fit(column: Column, real: Floats, synthetic: Floats) -> ColumnFit:
    values = np.stack([real, synthetic])
    if not column.ordered:
        starts, codes = _commonest(values, _SHOWN_LABELS)
    else:
        starts = _even_starts(values[~np.isnan(column.ordinary(values))], column.step)
        codes = (starts[1:] - column.step / 2).searchsorted(values, "right")
    bins = _names(column, starts)
    if codes[~np.isnan(values)].max(initial=-1) == len(bins):
        bins.append("(all others)")
    codes = np.where(np.isnan(values), len(bins), codes)
    first, second = (np.bincount(side, minlength=len(bins) + 1) / len(side) for side in codes)
    return ColumnFit(
        name=column.name,
        is_label=not column.ordered,
        bins=bins,
        real=first[:-1].tolist(),
        synthetic=second[:-1].tolist(),
        empty=(first[-1], second[-1]),
        distance=Distance(first, second, len(real)),
    )


def pair_fits(table: "Table", indices: list[int], real: Cells, synthetic: Cells) -> list[PairFit]:
    codes = {
        table.names[index]: _coarse(np.stack([real[index], synthetic[index]]), table.columns[index].ordered)
        for index in indices
    }
    fits = []
    for (first, rows), (second, columns) in combinations(codes.items(), 2):
        shape = (rows.max() + 1, columns.max() + 1)
        one, other = (
            np.bincount(side, minlength=shape[0] * shape[1]).reshape(shape) / len(side)
            for side in rows * shape[1] + columns
        )
        distance = Distance(one, other, real.shape[1])
        fits.append(PairFit((first, second), one, other, distance, cramers_v(one)))
    return fits


def _names(column: Column, starts: Floats) -> list[str]:
    """Each has the digits that tell it from the next. A time that is written as a number is a date."""
    values = column.to_values(starts)
    if not column.ordered:
        return [
            "(rare or new)" if c > column.extent[1] else str(v) for c, v in zip(starts, values, strict=True)
        ]
    if len(starts) < 2:
        return list(map(str, values))
    width = starts[1] - starts[0]
    if column.scale == "date" and not isinstance(values[0], str):
        moments = starts.astype("datetime64[s]")
        return [str(text) for text in np.datetime_as_string(moments, "D" if width >= DAY else "s")]
    if column.scale == "date" and width >= DAY:
        return [text[: len("2000-01-01")] for text in values]
    digits = 2 + max(int(np.log10(np.abs(starts).max() / width)), 0)
    return [f"{float(f'{v:.{digits}g}'):,.15g}" if isinstance(v, float) else str(v) for v in values]


def _commonest(values: Floats, most: int) -> tuple[Floats, Codes]:
    """The commonest cells, and each value's place among them. The place after the last takes the rest."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    order = np.argsort(-counts, kind="stable")
    places = np.append(np.argsort(order), most)[distinct.searchsorted(values)]
    return distinct[order[:most]], np.minimum(places, most)


def _even_starts(values: Floats, step: float) -> Floats:
    """Bins of one width, a whole number of steps each. The outer two also take the farthest 1%."""
    if not len(values):
        return values
    low, high = np.quantile(values, [0.005, 0.995], method="nearest")
    bins = min(_HISTOGRAM_BINS, max(round(len(values) ** 0.5 / 1.5), 5))
    if not step:
        return np.unique(np.linspace(low, high, bins, endpoint=False))
    width = step * max(np.ceil((high - low) / step / bins), 1)
    return np.asarray(low + width * np.arange((high - low + step / 2) // width + 1))


def _coarse(values: Floats, ordered: bool) -> Codes:
    """A few bins: the commonest labels, or ranges with equally many rows. Empty cells come last."""
    present = values[~np.isnan(values)]
    if not ordered or not len(present):
        codes = _commonest(values, _PAIR_BINS - 1)[1]
    else:
        codes = np.quantile(present, np.arange(1, _PAIR_BINS) / _PAIR_BINS, method="lower").searchsorted(
            values
        )
    return np.unique(np.where(np.isnan(values), _PAIR_BINS, codes), return_inverse=True)[1]
