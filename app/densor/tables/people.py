"""How the people in a table repeat. It holds sizes, never anybody's values."""

from typing import Self

import numpy as np
import polars as pl

from densor.schemas.frozen import Frozen
from densor.tables.stand_ins.base import Indices

FEWEST_PEOPLE = 10
"""Among fewer, hardly any value would be shared by five, so the floor counts rows."""

_QUANTILES = 100
_FEWEST_DRAWN = 20


class People(Frozen):
    """Some personal columns that go together. A table's first such set says whose each row is."""

    columns: tuple[str, ...]
    """The first tells them apart."""
    sizes: tuple[int, ...]
    """Quantiles of the rows that each has."""
    traits: tuple[int, ...] = ()
    """The modelled columns that never change for one of them."""
    per_person: float = 0.0
    """For what belongs to one person, such as a card, how many a person has."""

    @classmethod
    def of(cls, columns: tuple[str, ...], ids: Indices) -> Self:
        counts, levels = np.bincount(ids), (np.arange(_QUANTILES) + 0.5) / _QUANTILES
        return cls(
            columns=columns, sizes=tuple(np.quantile(counts[counts > 0], levels, method="nearest").tolist())
        )

    def assign(self, rows: int, wanted: int, rng: np.random.Generator) -> Indices:
        """For each of `rows`, the first row of its person. A sample of few rows still gets several people."""
        thinning = min(wanted / (_FEWEST_DRAWN * float(np.mean(self.sizes))), 1)
        sizes = np.ceil(rng.choice(self.sizes, rows) * thinning).astype(np.int64)
        starts = sizes.cumsum() - sizes
        starts = starts[starts < rows]
        return np.asarray(starts.repeat(np.diff(starts, append=rows)))


def ids_of(series: pl.Series) -> Indices:
    """A number for each distinct value. An empty cell is somebody else each time."""
    ranks = (series.cast(pl.String) if series.dtype in (pl.Categorical, pl.Enum) else series).rank("dense")
    ids = ranks.fill_null(0).to_numpy().astype(np.int64)
    return np.where(ids > 0, ids - 1, ids.max(initial=0) + (ids == 0).cumsum() - 1)
