"""Which rows are held out. Rows that belong together stay together, or held-out rows would not be new."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from densor.schemas.layout import Floats, Mask
from densor.tables.columns.base import Column
from densor.tables.people import ids_of
from densor.tables.stand_ins.base import Indices
from densor.tables.text.dates import DAY

HELD_OUT_SHARE, MOST_HELD_OUT = 0.1, 50_000
FOLDS = 5

_FEWEST_OWNERS, _FEWEST_BATCHES_A_DAY = 100, 5
"""With fewer, a held-out batch would leave a hole in the calendar that the network would learn."""
_CLUMPED = 0.9
"""Batches are at most this share of those that shuffled days would make."""


def places(columns: Sequence[Column], frame: pl.DataFrame, people: Indices | None, seed: int) -> Floats:
    """Each row's place from 0 to 1 in a random order of the people, or else of the batches or the rows."""
    rng, rows = np.random.default_rng(seed), frame.height
    groups = _batches(columns, frame) if people is None else people
    if groups is not None and np.bincount(groups).max() < HELD_OUT_SHARE * rows:
        groups = rng.permutation(groups.max() + 1)[groups]
        counts = np.bincount(groups)
        return np.asarray((counts.cumsum() - counts / 2)[groups] / rows)
    return (rng.permutation(rows).argsort() + 0.5) / rows


def is_held_out(places: Floats) -> Mask:
    return places < min(HELD_OUT_SHARE, MOST_HELD_OUT / len(places))


def _batches(columns: Sequence[Column], frame: pl.DataFrame) -> Indices | None:
    """A number shared by rows with one day and one label, such as a vendor's invoices, if they come so."""
    time = next((column for column in columns if column.scale == "date"), None)
    if time is None:
        return None
    names = [c.name for c in columns if not c.ordered and frame[c.name].n_unique() >= _FEWEST_OWNERS]
    if not names:
        return None
    days = ids_of(pl.Series(time.parse_series(frame[time.name]) // DAY))
    shuffled, span = np.random.default_rng(0).permutation(days), days.max() + 1
    best, least = None, _CLUMPED
    for name in names:
        owners = ids_of(frame[name]) * span
        count, by_chance = (pl.Series(owners + own).n_unique() for own in (days, shuffled))
        if count >= _FEWEST_BATCHES_A_DAY * span and count / by_chance < least:
            best, least = owners + days, count / by_chance
    return None if best is None else ids_of(pl.Series(best))
