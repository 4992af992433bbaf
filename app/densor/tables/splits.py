"""Which rows are held out. One person's rows stay together, or held-out rows would not be new."""

import numpy as np

from densor.schemas.layout import Floats
from densor.tables.stand_ins.base import Indices

HELD_OUT_SHARE, MOST_HELD_OUT = 0.1, 50_000
FOLDS = 5


def places(rows: int, people: Indices | None, seed: int) -> Floats:
    """Each row's place from 0 to 1 in a random order of the people."""
    rng = np.random.default_rng(seed)
    if people is not None and np.bincount(people).max() < HELD_OUT_SHARE * rows:
        people = rng.permutation(people.max() + 1)[people]
        counts = np.bincount(people)
        return np.asarray((counts.cumsum() - counts / 2)[people] / rows)
    return (rng.permutation(rows).argsort() + 0.5) / rows


def is_held_out(places: Floats) -> np.ndarray:
    return places < min(HELD_OUT_SHARE, MOST_HELD_OUT / len(places))
