"""One pass over a large file. It keeps all scores, a uniform sample, and the most unusual rows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from densor.anomaly.queue import candidate_count
from densor.model import Model
from densor.schemas.layout import Cells, Floats
from densor.tables.io.frames import counting_from
from densor.tables.labelling import NORMAL, Labelling, Verdicts
from densor.tables.stand_ins.base import Indices
from densor.tables.table import Table

_SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 1_000_000


class Top:
    """The rows with the highest keys so far, highest first."""

    def __init__(self, size: int, columns: int) -> None:
        self.size = size
        self.keys, self.rows, self.cells = np.empty(0), np.empty(0, np.intp), np.empty((columns, 0))

    def offer(self, keys: Floats, rows: NDArray[np.intp], cells: Cells) -> NDArray[np.intp]:
        """Returns the places of the kept rows among the earlier ones followed by the offered ones."""
        keys = np.concatenate([self.keys, keys])
        kept = np.argsort(-keys, kind="stable")[: self.size]
        self.keys, self.rows = keys[kept], np.concatenate([self.rows, rows])[kept]
        self.cells = np.concatenate([self.cells, cells], axis=1)[:, kept]
        return kept


class Scan(NamedTuple):
    p_value: Floats
    risk: Floats
    labels: Verdicts
    people: Indices
    """A number that one person's rows share."""
    sample: Top
    """Of rows like the training rows: the normal ones, or all if the model learned the anomalies too."""
    riskiest: Top
    riskiest_records: pl.DataFrame
    """The same rows as the file has them."""


def scan(
    model: Model,
    batches: Iterable[tuple[pl.DataFrame, Cells]],
    labelling: Labelling,
    learned_anomalies: bool,
    rng: np.random.Generator,
) -> Scan:
    columns = len(model.table.columns)
    sample = Top(min(_SAMPLE_ROWS, _SAMPLE_CELLS // columns), columns)
    riskiest = Top(candidate_count(columns), columns)
    records, parts, first_row = pl.DataFrame(), [], 0
    for batch, cells in batches:
        with counting_from(first_row):
            model.check_scorable(cells)
        scores, labels = model.score_cells(cells), labelling.verdicts(batch)
        rows, is_alike = first_row + np.arange(batch.height), (labels == NORMAL) | learned_anomalies
        sample.offer(rng.random(is_alike.sum()), rows[is_alike], cells[:, is_alike])
        kept = riskiest.offer(scores.risk, rows, cells)
        records = (pl.concat([records, batch]) if first_row else batch)[kept]
        parts.append((scores.p_value, scores.risk, labels, _people(model.table, batch, rows)))
        first_row += batch.height
    p_value, risk, labels, people = map(np.concatenate, zip(*parts, strict=True))
    return Scan(p_value, risk, labels, people, sample, riskiest, records)


def _people(table: Table, batch: pl.DataFrame, rows: Indices) -> Indices:
    key = table.people[0].columns[0] if table.people else None
    if name := next((name for name in batch.columns if key and table.known_name(name) == key), None):
        return np.where(batch[name].is_null(), rows, batch[name].hash().reinterpret(signed=True))
    return rows
