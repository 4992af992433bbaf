"""Every measurement of the model report, from one pass over held-out rows."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import compress, count
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densor.anomaly.drift import ColumnDrift
from densor.anomaly.queue import review_queue
from densor.evaluation.baseline import log_probs
from densor.evaluation.classifier import separation
from densor.evaluation.copying import copying
from densor.evaluation.detection import ALPHAS, AlphaLevel, Detection, alpha_level, detection
from densor.evaluation.fidelity import ColumnFit, PairFit, column_fit, pair_fits
from densor.evaluation.figures import Figure
from densor.evaluation.period import in_trained_period
from densor.evaluation.scan import Scan, scan
from densor.history.reading import batch_rows, reading
from densor.model import Model
from densor.queries.sample import split
from densor.schemas.conditions import Conditions
from densor.schemas.errors import InputError
from densor.schemas.layout import OMITTED, Cells
from densor.tables.io.frames import as_source, to_polars
from densor.tables.io.sources import Source
from densor.tables.labelling import ANOMALY, NORMAL, UNKNOWN, Labelling
from densor.tables.names import Names
from densor.tables.splits import HELD_OUT_SHARE
from densor.tables.stand_ins.base import Indices
from densor.tables.table import Table

MIN_ROWS = 20
PAIRED_COLUMNS = 40
QUEUE_ENTRIES = 20
STRANGE_SHARE = 0.1
"""With this share of a column new, the cause is more likely spelling than fraud. It comes on top of twice the
share of rare labels in training, since fresh rows always have more of those."""


class UnusualRow(NamedTuple):
    row: int
    risk: float
    label: int
    look_alikes: int
    cells: Cells
    record: dict[str, Any]
    """As the file has it."""
    reasons: list[dict[str, Any]]


@dataclass(frozen=True)
class Evaluation:
    model: Model
    rows: int
    normal_rows: int
    labelling: Labelling
    learned_label: str | None
    """A label that is also one of the model's columns."""
    absent: list[str]
    """The model's columns that the file lacks."""
    lacks_history: bool
    moved: list[str]
    """Times from outside the trained period."""
    dated: list[str]
    """Columns from outside it that cannot be moved, and so are not compared."""
    strange: dict[str, float]
    """The share of unseen values in each column that has far more of them than in training."""
    drifted: list[ColumnDrift]
    real: Cells
    """The sample behind the likelihood, the drift and the comparisons with synthetic rows."""
    synthetic: Cells
    log_likelihood: Figure
    independent_log_likelihood: Figure
    gain: Figure
    levels: dict[float, AlphaLevel]
    p_values: list[float]
    """The share of normal rows in each twentieth of (0, 1]. It is flat if the p-values hold."""
    detection: Detection | None
    separation: Figure
    columns: list[ColumnFit]
    pairs: list[PairFit]
    """In both, the furthest from the real ones come first."""
    unusual: list[UnusualRow]

    @property
    def compared_rows(self) -> int:
        return int(self.real.shape[1])

    @property
    def given(self) -> str:
        """Words to follow the likelihood's name. For events it leaves out the time, unlike `log_prob`."""
        table = self.model.table
        return f", given {table.names[table.events.time]} and history" if table.events else ""

    @property
    def held_out_rows(self) -> float:
        """How many rows calibrated the model. A tenth is the least, where its card does not say."""
        return self.model.card.metrics.get("held_out_rows", HELD_OUT_SHARE * self.model.card.rows)

    @property
    def copying(self) -> Figure | None:
        return copying(self.model.card.metrics, self.held_out_rows)

    @property
    def notices(self) -> Iterator[str]:
        """How the file was made comparable with the model."""
        if self.absent:
            yield f"Not in the file, so every row is judged without: {listed(self.absent)}."
        if self.moved:
            yield (
                "Outside the trained period, so moved into it by whole weeks for the likelihood and the "
                f"comparisons with synthetic rows: {listed(self.moved)}."
            )
        if self.dated:
            yield f"Tied to another period, so left out of those comparisons: {listed(self.dated)}."


def listed(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def measure(
    model: Model, data: Any, label: str | None = None, seed: int = 0, history: Any = None
) -> Evaluation:
    table, rng, data = model.table, np.random.default_rng(seed), as_source(data) or to_polars(data)
    labelling = _labelling(model, label, data.columns)
    learned = next(filter(None, map(Names(table.names).find, labelling.values)), None)
    with closing(_parsed(model, data, history, list(labelling.values))) as batches:
        scanned = scan(model, batches, labelling, bool(learned), rng)
    _check_enough(scanned, labelling, needs_anomalies=label is not None)
    sample, own = scanned.sample.cells, [column.name for column in table.own_columns]
    synthetic, drawn_people = _draw(model, sample.shape[1], seed)
    real, moved, dated = in_trained_period(table, sample, synthetic)
    if not (compared := np.flatnonzero((real[: len(own)] != OMITTED).all(axis=1)).tolist()):
        raise InputError("every column of the file is tied to another period than the trained one")
    log_prob, baseline = log_probs([(model.likelihood, real)], rng)
    lacking = [name for name, cells in zip(own, sample, strict=False) if (cells == OMITTED).all()]
    people = scanned.people[scanned.sample.rows], drawn_people
    normal = scanned.p_value[scanned.labels == NORMAL]
    columns = [column_fit(table.columns[index], real[index], synthetic[index]) for index in compared]
    pairs = pair_fits(table, compared[:PAIRED_COLUMNS], real, synthetic)
    return Evaluation(
        model=model,
        rows=len(scanned.risk),
        normal_rows=len(normal),
        labelling=labelling,
        learned_label=learned,
        absent=[
            name
            for name in compress(table.asked_for, np.all(table.missing(sample), axis=1))
            if name != learned
        ],
        lacks_history=table.events is not None and history is None,
        moved=[table.names[index] for index in moved],
        dated=[table.names[index] for index in dated if table.names[index] not in lacking],
        strange=_strange(table, real),
        drifted=[column for column in _drifted(model, scanned) if column.name in set(own) - set(lacking)],
        real=real,
        synthetic=synthetic,
        log_likelihood=Figure.mean(log_prob),
        independent_log_likelihood=Figure.mean(baseline),
        gain=Figure.mean(log_prob - baseline),
        levels={alpha: alpha_level(alpha, scanned.p_value, scanned.labels) for alpha in ALPHAS},
        p_values=(np.histogram(normal, bins=20, range=(0, 1))[0] / len(normal)).tolist(),
        detection=_detection(scanned, rng),
        separation=separation(
            _frame(table, compared, real), _frame(table, compared, synthetic), people, seed
        ),
        columns=sorted(columns, key=lambda fit: -fit.distance.excess),
        pairs=sorted(pairs, key=lambda fit: -fit.distance.excess),
        unusual=_queue(model, scanned),
    )


def _labelling(model: Model, label: str | None, columns: list[str]) -> Labelling:
    """Unless the user names one, it is the label that the model was trained with, if the file has it."""
    options = model.card.options
    if label is None and any(f"{options.label}=".startswith(f"{name}=") for name in columns if options.label):
        label = options.label
    return Labelling.parse(label, options.normal, columns)


def _parsed(
    model: Model, data: Source | pl.DataFrame, history: Any, labels: list[str]
) -> Generator[tuple[pl.DataFrame, Cells], None, None]:
    """Batches and their cells. The labels are hidden, except as history that the model was trained to use."""
    table, size, earlier = model.table, batch_rows(model.table), as_source(history)
    if isinstance(data, Source) and (history is None or earlier):
        with reading(table, data, earlier, labels) as reader:
            for first, batch in zip(count(0, size), data.batches(size), strict=False):
                yield batch, reader.cells(table, batch, first)
        return
    frame, remembered = to_polars(data), table.events and table.events.label and table.events.label[0]
    cells = model.parse(
        frame.drop(name for name in labels if not remembered or table.known_name(name) != remembered), history
    )
    for first in range(0, max(frame.height, 1), size):
        yield frame.slice(first, size), cells[:, first : first + size]


def _check_enough(scanned: Scan, labelling: Labelling, needs_anomalies: bool) -> None:
    if needs_anomalies and ANOMALY not in scanned.labels:
        raise InputError(f"no row is an anomaly, given that {labelling}")
    if (rows := int((scanned.labels == NORMAL).sum())) < MIN_ROWS:
        rule = f", given that {labelling}" if labelling.values else ""
        raise InputError(f"a report needs at least {MIN_ROWS} normal rows, and the data has {rows}{rule}")


def _strange(table: Table, cells: Cells) -> dict[str, float]:
    shares = zip(table.own_columns, table.encode(cells).unseen.mean(axis=1).tolist(), strict=False)
    return {column.name: share for column, share in shares if share > STRANGE_SHARE + 2 * column.unseen_share}


def _drifted(model: Model, scanned: Scan) -> list[ColumnDrift]:
    counts = model.detector.drift.count(scanned.sample.cells, scanned.p_value[scanned.sample.rows])
    return [column for column in model.drift_report(counts).columns if column.moved]


def _draw(model: Model, rows: int, seed: int) -> tuple[Cells, Indices]:
    """With each row's person. A barely trained model may be unable to keep its rules, yet needs a verdict."""
    for restrict in (True, False):
        outcomes = model.draw(Conditions(restrict=restrict), split(rows, seed))
        if len(parts := [part for part in outcomes if not isinstance(part, InputError)]) == len(outcomes):
            people = [
                origin.first_row + (np.arange(cells.shape[1]) if origin.people is None else origin.people)
                for cells, *_, origin in parts
            ]
            return np.hstack([part.cells for part in parts]), np.concatenate(people)
    raise InputError("the model cannot draw records; train it again")


def _frame(table: Table, indices: list[int], cells: Cells) -> pl.DataFrame:
    return pl.DataFrame([table.columns[index].as_feature(cells[index]) for index in indices])


def _detection(scanned: Scan, rng: np.random.Generator) -> Detection | None:
    if ANOMALY not in scanned.labels:
        return None
    known = scanned.labels != UNKNOWN
    return detection(scanned.risk[known], scanned.labels[known] == ANOMALY, rng)


def _queue(model: Model, scanned: Scan) -> list[UnusualRow]:
    top = scanned.riskiest
    entries = review_queue(model.detector, top.cells, top.keys, QUEUE_ENTRIES)
    places = [entry.row for entry in entries]
    reasons = model.score_cells(top.cells[:, places], explain=True).reasons or []
    return [
        UnusualRow(
            row=int(top.rows[place]),
            risk=float(top.keys[place]),
            label=int(scanned.labels[top.rows[place]]),
            look_alikes=entry.look_alikes,
            cells=top.cells[:, [place]],
            record=scanned.riskiest_records.row(place, named=True),
            reasons=why,
        )
        for place, entry, why in zip(places, entries, reasons, strict=True)
    ]
