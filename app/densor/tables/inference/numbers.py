"""Finds a number column's step, point masses and warp."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from densor.schemas.layout import Floats
from densor.tables.columns.base import PRIVACY_FLOOR
from densor.tables.columns.number import EXACT_INTEGERS, FLOAT_NOISE, Number
from densor.tables.columns.warp import Warp
from densor.tables.stand_ins.base import Indices

MOST_ATOMS = 64
FEW_VALUES = 24
"""A column with no more distinct values than this gets a point mass for each."""

_NEIGHBOURS = 8
_LEAST_SHARE, _ENOUGH_ROWS = 0.002, 30
_LEAST_GAIN, _LEAST_GAIN_PER_ROW = 10.0, 3e-4
"""What a point mass must add to the log-likelihood of the training rows, in nats."""

_ENOUGH_FOR_A_MULTIPLE = 8
_MOST_DECIMALS = 22


def fit_number(
    cells: Floats,
    *,
    step: float | None = None,
    old_step: float = 0.0,
    masses: bool = True,
    people: Indices | None = None,
    **fields: Any,
) -> Number:
    """With `step` None it is found from the values, and also divides `old_step`."""
    present = cells[~np.isnan(cells)]
    values, counts = np.unique(present if len(present) else np.zeros(1), return_counts=True)
    if step is None:
        step = find_step(values, FLOAT_NOISE if fields.get("dtype") == ("Float32",) else 1e-15, old_step)
    fields = {"kind": "real" if not step else "decimal" if step % 1 else "integer", **fields, "step": step}
    if step:
        snapped = Number(low=0, high=0, warp=Warp(), **fields).snap(values)
        firsts = np.flatnonzero(np.r_[True, snapped[1:] > snapped[:-1]])
        values, counts = snapped[firsts], np.add.reduceat(counts, firsts)
    atoms = _point_masses(values, counts, step) if masses else np.empty(0, np.intp)
    if people is not None and len(atoms):
        holders = (people[abs(cells - value) <= step / 2] for value in values[atoms])
        atoms = atoms[[len(np.unique(ids)) >= PRIVACY_FLOOR for ids in holders]]
    # The warp serves the continuous part, so a point mass counts only as a small share of the rows.
    weights = counts.astype(np.float64)
    if len(values) > FEW_VALUES:
        weights[atoms] = np.minimum(weights[atoms], max((len(present) - counts[atoms].sum()) / 50, 1))
    return Number(
        low=values[0] + 0.0,
        high=values[-1] + 0.0,
        atoms=tuple((values[atoms] + 0.0).tolist()),
        warp=Warp.fit(values, weights, step),
        nullable=len(present) < len(cells),
        **fields,
    )


def find_step(values: Floats, noise: float, old_step: float = 0.0) -> float:
    """The largest decimal step that the sorted, distinct values are multiples of, or 0 if they are real."""
    sizes = abs(values[values != 0])
    if not len(sizes):
        return old_step or 1.0
    values = np.r_[old_step, values]
    probe = values[:: len(values) // 256 + 1]
    for decimals in range(max(0, -math.floor(math.log10(np.median(sizes)))), _MOST_DECIMALS + 1):
        power = 10.0**decimals
        if sizes.max() > (min(0.1 / noise, 1e12) if decimals else EXACT_INTEGERS) / power:
            break
        tolerance = noise if decimals else 1e-18
        if all(_are_whole(part * power, tolerance) for part in (probe, values)):
            # A few values share a factor by chance.
            is_telling = len(sizes) >= _ENOUGH_FOR_A_MULTIPLE
            return float(np.gcd.reduce(np.rint(values * power).astype(np.int64)) if is_telling else 1) / power
    return 0.0


def _are_whole(values: Floats, noise: float) -> bool:
    return bool((abs(values - np.rint(values)) <= 1e-6 + noise * abs(values)).all())


def _point_masses(values: Floats, counts: NDArray[np.intp], step: float) -> NDArray[np.intp]:
    """The places of the values that occur far more often than a smooth density would have them."""
    common = np.flatnonzero(counts >= PRIVACY_FLOOR)
    if len(values) <= FEW_VALUES:
        return common
    # Every point mass widens the network, so chance repeats among many distinct values are not worth one.
    common = common[counts[common] >= min(_LEAST_SHARE * (counts.sum() - counts.max()), _ENOUGH_ROWS)]
    gain = counts[common] * 10.0
    if step:
        usual = np.median(
            sliding_window_view(np.pad(counts, _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1)[common], 1
        )
        first, last = (common - _NEIGHBOURS).clip(0), (common + _NEIGHBOURS).clip(max=len(values) - 1)
        expected = usual * (last - first) * step / (values[last] - values[first])
        excess = np.maximum(counts[common] / expected, 1)
        gain = np.minimum(gain, counts[common] * (np.log(excess) - 1 + 1 / excess))
    best = np.argsort(-gain.round(6), kind="stable")[:MOST_ATOMS]
    return np.sort(common[best[gain[best] > max(_LEAST_GAIN, _LEAST_GAIN_PER_ROW * counts.sum())]])
