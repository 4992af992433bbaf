"""Every measurement of the model report, from one pass over held-out rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densor.evaluation.baseline import independent_log_prob
from densor.evaluation.classifier import separation_auc
from densor.evaluation.detection import Detection, FalseAlarms, calibration, detection
from densor.evaluation.fidelity import ColumnFit, PairFit, column_fit, pair_fits
from densor.evaluation.period import in_trained_period
from densor.evaluation.scan import Scan, scan
from densor.model import Model
from densor.queries.sample import split
from densor.schemas.card import Card
from densor.schemas.conditions import Conditions
from densor.schemas.errors import InputError
from densor.schemas.layout import OMITTED, Cells, Encoded
from densor.tables.io.sources import Source
from densor.tables.labelling import ANOMALY, UNKNOWN, Labelling
from densor.tables.table import Table

MIN_ROWS = 20
PAIRED_COLUMNS = 40
STRANGE_SHARE = 0.1

_BATCH_CELLS = 1_000_000


class Unusual(NamedTuple):
    row: int
    risk: float
    record: dict[str, Any]
    reasons: list[dict[str, Any]]


@dataclass(frozen=True)
class Evaluation:
    card: Card
    rows: int
    compared_rows: int
    """The size of the sample of normal rows behind the likelihood and the comparisons with synthetic rows."""
    absent: list[str]
    """The model's columns that played no part."""
    moved: list[str]
    """Times from outside the trained period."""
    strange: dict[str, float]
    """The share of unseen values in each column that has far more of them than in training."""
    labelling: Labelling
    log_likelihood: float
    independent_log_likelihood: float
    calibration: FalseAlarms
    detection: Detection | None
    separation_auc: float
    columns: list[ColumnFit]
    pairs: list[PairFit]
    unusual: list[Unusual]

    @property
    def notices(self) -> Iterator[str]:
        """What a reader must know before trusting the figures."""
        if self.card.rows in (self.rows, self.calibration.rows):
            yield (
                "This file has as many rows as the training data. If it is that data, the figures flatter "
                "the model: measure on rows it has not seen."
            )
        for name, share in self.strange.items():
            yield f"{share:.0%} of values in {name!r} are new to the model. Are they spelt as in training?"
        if self.moved:
            yield (
                "Outside the trained period, so moved into it by whole weeks for the likelihood and the "
                f"comparisons with synthetic rows: {', '.join(self.moved)}."
            )
        if self.absent:
            yield f"Marginalised out, as absent from the file or used as its label: {', '.join(self.absent)}."


def evaluate(
    model: Model, data: Source | pl.DataFrame, label: str | None = None, seed: int = 0
) -> Evaluation:
    """Measures a model on rows it has not seen. `label` is `COLUMN` or `COLUMN=VALUE`."""
    table, rng = model.table, np.random.default_rng(seed)
    labelling = Labelling.parse(label, model.card.options.normal, data.columns)
    batches = partial(
        data.batches if isinstance(data, Source) else data.iter_slices, _BATCH_CELLS // len(table.columns)
    )
    dialect = table.dialect(batch.drop(labelling.values.keys()) for batch in batches())
    scanned = scan(model, batches(), dialect, labelling, rng)
    _check_enough(scanned, labelling, needs_anomalies=label is not None)
    synthetic = _draw(model, scanned.sample.shape[1], seed)
    real, moved = in_trained_period(table, scanned.sample, synthetic)
    encoded = table.encode(real)
    observed = np.flatnonzero((real != OMITTED).all(axis=1)).tolist()
    return Evaluation(
        card=model.card,
        rows=len(scanned.risk),
        compared_rows=real.shape[1],
        absent=[name for name, cells in zip(table.names, real, strict=True) if OMITTED in cells],
        moved=moved,
        strange=_strange(table, encoded),
        labelling=labelling,
        log_likelihood=float(model.likelihood.log_prob(real).mean()),
        independent_log_likelihood=float(independent_log_prob(encoded, table.layout, rng).mean()),
        calibration=calibration(scanned.p_value[scanned.is_normal]),
        detection=_detection(scanned),
        separation_auc=separation_auc(
            _frame(table, observed, real), _frame(table, observed, synthetic), seed
        ),
        columns=[column_fit(table, index, real, synthetic) for index in observed],
        pairs=pair_fits(table, observed[:PAIRED_COLUMNS], real, synthetic),
        unusual=_unusual(model, scanned),
    )


def _check_enough(scanned: Scan, labelling: Labelling, needs_anomalies: bool) -> None:
    if needs_anomalies and ANOMALY not in scanned.verdicts:
        raise InputError(f"no row is an anomaly, given that {labelling}")
    if (rows := scanned.sample.shape[1]) < MIN_ROWS:
        rule = f", given that {labelling}" if labelling.values else ""
        raise InputError(f"a report needs at least {MIN_ROWS} normal rows, and the data has {rows}{rule}")


def _strange(table: Table, encoded: Encoded) -> dict[str, float]:
    shares = zip(table.columns, encoded.unseen.mean(axis=1).tolist(), strict=True)
    return {column.name: share for column, share in shares if share > STRANGE_SHARE + column.unseen_share}


def _draw(model: Model, rows: int, seed: int) -> Cells:
    cells = []
    for draws in model.draw(Conditions(), split(rows, seed)):
        if isinstance(draws, InputError):
            raise draws
        cells.append(draws.cells)
    return np.concatenate(cells, axis=1)


def _frame(table: Table, indices: list[int], cells: Cells) -> pl.DataFrame:
    return pl.DataFrame([table.columns[index].as_feature(cells[index]) for index in indices])


def _detection(scanned: Scan) -> Detection | None:
    if ANOMALY not in scanned.verdicts:
        return None
    known = scanned.verdicts != UNKNOWN
    return detection(scanned.p_value[known], scanned.risk[known], scanned.verdicts[known] == ANOMALY)


def _unusual(model: Model, scanned: Scan) -> list[Unusual]:
    rows = np.argsort(-scanned.risk, kind="stable")[: scanned.unusual.shape[1]].tolist()
    reasons = model.score_cells(scanned.unusual, explain=True).reasons or []
    records = scanned.unusual_records.to_dicts()
    return [
        Unusual(row, float(scanned.risk[row]), record, why)
        for row, record, why in zip(rows, records, reasons, strict=True)
    ]
