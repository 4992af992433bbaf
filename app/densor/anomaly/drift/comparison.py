"""Whether two sets of counts differ by more than chance, and by enough to matter."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from pydantic import BaseModel

from densor.anomaly.drift.counter import Tallies

SIGNIFICANCE = 0.001
SMALLEST_SHIFT = 0.05
"""With enough records every difference is significant, so a shift must also be this large to count."""
FEWEST_RECORDS = 50
"""Fewer are more likely one caller's trial than a sample of the traffic."""


class Change(BaseModel):
    """How a distribution differs from the one in training."""

    shift: float
    """The Hellinger distance: 0 for equal distributions, 1 for disjoint ones."""
    significance: float
    """The chance of so large a difference between two samples of one distribution."""
    moved: bool


class Sides(NamedTuple):
    """Counts of the same classes."""

    recent: Tallies
    expected: Tallies
    """Of normal traffic at the recent records' hours."""
    normal: Tallies

    def allowing(self, most: float) -> "Sides":
        """So that the first of two classes may have any share from the expected one up to `most`."""
        recent, expected, _ = (side[0] / max(side.sum(), 1e-9) for side in self)
        if (share := min(recent, most)) <= expected:
            return self
        allowed = self.normal.sum() * np.array([share, 1 - share])
        return Sides(self.recent, allowed, allowed)


def compare(sides: Sides, worth: Callable[[float], float], noise: float, tests: int) -> Change:
    """By a two-sample G-test that is one of so many `tests`.

    Each side counts as the independent rows that it is `worth`. If the expected side took a simulation, that
    errs like 1 / `noise` rows.
    """
    recent, expected, normal = sides
    both = np.stack([recent, expected])[:, recent + expected > 0].astype(float)
    if not (recent.any() and normal.any()) or both.shape[1] < 2:
        return Change(shift=0, significance=1, moved=False)
    totals = np.array([[worth(recent.sum())], [1 / (1 / worth(normal.sum()) + noise)]])
    both *= totals / both.sum(axis=1, keepdims=True)
    pooled = totals * both.sum(axis=0) / totals.sum()
    statistic = 2 * (both * np.log(np.maximum(both, 1e-9) / pooled)).sum()
    significance = _chi_squared_tail(max(statistic, 0), both.shape[1] - 1)
    shift = _hellinger(recent, expected)
    # Where the model expects these hours to differ, it may be wrong by half of that.
    is_large = shift >= SMALLEST_SHIFT + _hellinger(expected, normal) / 2
    moved = recent.sum() >= FEWEST_RECORDS and significance * tests < SIGNIFICANCE and is_large
    return Change(shift=shift, significance=significance, moved=moved)


def _hellinger(first: Tallies, second: Tallies) -> float:
    overlap = np.sqrt(first * second / max(first.sum() * second.sum(), 1e-9)).sum()
    return float(np.sqrt(max(1 - overlap, 0)))


def _chi_squared_tail(statistic: float, freedom: int) -> float:
    """By torch, since scipy would add 16 MB to every worker."""
    return float(torch.special.gammaincc(*torch.tensor([freedom, statistic], dtype=torch.float64) / 2))
