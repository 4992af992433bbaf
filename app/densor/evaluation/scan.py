"""One pass over a large file. It keeps all scores, a uniform sample, and the most unusual rows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from densor.model import Model
from densor.schemas.layout import Cells
from densor.tables.io.frames import counting_from
from densor.tables.labelling import NORMAL, Labelling, Verdicts
from densor.tables.text.dialect import Dialect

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
    is_normal: NDArray[np.bool_]
    """Like the training rows. To a model that has the label as a column, every row is."""
    sample: Cells
    """Of the normal rows."""
    unusual: Cells
    unusual_records: pl.DataFrame
    """The same rows as the file has them."""


def scan(
    model: Model,
    batches: Iterable[pl.DataFrame],
    dialect: Dialect,
    labelling: Labelling,
    rng: np.random.Generator,
) -> Scan:
    columns = len(model.table.columns)
    sample, unusual = Top(min(_SAMPLE_ROWS, _SAMPLE_CELLS // columns), columns), Top(UNUSUAL_ROWS, columns)
    learned_anomalies = any(name in model.table.names for name in labelling.values)
    records, parts, first_row = pl.DataFrame(), [], 0
    for batch in batches:
        with counting_from(first_row):
            cells = model.table.parse(batch.drop(labelling.values.keys()), dialect)
            model.check_scorable(cells)
        scores, verdicts = model.score_cells(cells), labelling.verdicts(batch)
        is_normal = (verdicts == NORMAL) | learned_anomalies
        sample.offer(rng.random(is_normal.sum()), cells[:, is_normal])
        records = (pl.concat([records, batch]) if first_row else batch)[unusual.offer(scores.risk, cells)]
        parts.append((scores.p_value, scores.risk, verdicts, is_normal))
        first_row += batch.height
    p_value, risk, verdicts, is_normal = map(np.concatenate, zip(*parts, strict=True))
    return Scan(p_value, risk, verdicts, is_normal, sample.cells, unusual.cells, records)
