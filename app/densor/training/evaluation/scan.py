"""One pass over a file of any size. It keeps every row's scores, a uniform sample, and the most unusual rows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from densor.model import Model
from densor.schemas.errors import InputError
from densor.schemas.layout import Cells
from densor.training.evaluation.labelling import NORMAL, Labelling, Verdicts

UNUSUAL_ROWS = 20

_SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 1_000_000


class Top:
    """The rows with the highest keys so far, highest first."""

    def __init__(self, size: int, columns: int) -> None:
        self.size = size
        self.keys, self.cells = np.empty(0), np.empty((columns, 0))

    def offer(self, keys: NDArray[np.float64], cells: Cells) -> NDArray[np.intp]:
        """Returns the places of the kept rows among the earlier ones followed by the offered ones."""
        keys = np.concatenate([self.keys, keys])
        kept = np.argsort(-keys, kind="stable")[: self.size]
        self.keys, self.cells = keys[kept], np.concatenate([self.cells, cells], axis=1)[:, kept]
        return kept


class Scan(NamedTuple):
    p_value: NDArray[np.float64]
    risk: NDArray[np.float64]
    verdicts: Verdicts
    sample: Cells
    """Of the normal rows."""
    unusual: Cells
    unusual_records: pl.DataFrame
    """The same rows as the file has them."""


def scan(
    model: Model, batches: Iterable[pl.DataFrame], labelling: Labelling, rng: np.random.Generator
) -> Scan:
    columns = len(model.table.columns)
    sample, unusual = Top(min(_SAMPLE_ROWS, _SAMPLE_CELLS // columns), columns), Top(UNUSUAL_ROWS, columns)
    records, parts, first_row = pl.DataFrame(), [], 0
    for batch in batches:
        cells = _parse(model, batch.drop(labelling.values.keys()), first_row)
        scores, verdicts = model.score_cells(cells), labelling.verdicts(batch)
        normal = cells[:, verdicts == NORMAL]
        sample.offer(rng.random(normal.shape[1]), normal)
        records = (pl.concat([records, batch]) if first_row else batch)[unusual.offer(scores.risk, cells)]
        parts.append((scores.p_value, scores.risk, verdicts))
        first_row += batch.height
    p_value, risk, verdicts = map(np.concatenate, zip(*parts, strict=True))
    return Scan(p_value, risk, verdicts, sample.cells, unusual.cells, records)


def _parse(model: Model, batch: pl.DataFrame, first_row: int) -> Cells:
    try:
        cells = model.table.parse_frame(batch)
        model.check_scorable(cells)
    except InputError as error:
        match error.loc:
            case ("records", int(row), *column):
                raise InputError(error.msg, ("records", first_row + row, *column), error.type) from None
        raise
    return cells
