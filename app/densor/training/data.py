"""The rows that a model learns from, as cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from densor.anomaly import KnownAnomalies
from densor.engine.program import Array
from densor.history import design
from densor.history.log import Log, Recorder
from densor.history.summaries import summaries_of
from densor.schemas.errors import InputError
from densor.schemas.layout import Cells, Floats, Mask
from densor.schemas.options import TrainOptions
from densor.tables import splits
from densor.tables.image import dequantised
from densor.tables.inference import infer_table
from densor.tables.inference.times import holds_times
from densor.tables.io.frames import to_polars
from densor.tables.labelling import ANOMALY, Labelling, is_normal
from densor.tables.names import unknown_column
from densor.tables.table import Table
from densor.tables.text.dialect import Dialect

MOST_SUMMARISED_CELLS = 1 << 22
_BATCH_ROWS = 1 << 17


@dataclass(frozen=True)
class TrainingData:
    """Rows are named by their place in `frame`."""

    table: Table
    frame: pl.DataFrame
    normal: Array
    """The rows that the density learns from, in random order."""
    anomalies: Array
    dialect: Dialect = field(default_factory=dict)
    log: Log | None = None
    summaries: Floats | None = None
    foresight: dict[int, Floats] = field(default_factory=dict)

    @classmethod
    def read(cls, data: Any, options: TrainOptions, inherit: Table | None = None) -> Self:
        frame = dequantised(to_polars(data), options)
        is_learned, is_anomaly = _sorted_out(frame, options, "training")
        table = infer_table(frame if is_learned.all() else frame.filter(is_learned), options, inherit)
        rows = cls(table, frame, _shuffled(is_learned, options.seed), np.flatnonzero(is_anomaly))
        if not options.entity:
            return rows
        inherited = (
            [inherit.names[index] for index in inherit.events.tracked] if inherit and inherit.events else []
        )
        rows = replace(rows, table=design.with_events(table, frame, options, inherited))._with_history([])
        assert rows.log is not None and rows.summaries is not None
        rows = replace(rows, foresight=design.foresight(Recorder(rows.table), rows.log, rows.summaries))
        return replace(rows, table=design.with_summaries(rows.table, rows._history(rows.normal, told=True)))

    def validation(self, data: Any, options: TrainOptions) -> Self:
        """Other rows of the same table. Ours are their history."""
        frame = dequantised(to_polars(data), options)
        is_learned, is_anomaly = _sorted_out(frame, options, "validation")
        rows = type(self)(
            self.table,
            frame,
            _shuffled(is_learned, options.seed),
            np.flatnonzero(is_anomaly),
            self.table.dialect([frame]),
        )
        return rows if self.log is None else rows._with_history([self.log])

    def cells(self, rows: Array, told: bool = False) -> Cells:
        """If they are `told`, half of the events know how their history goes on."""
        cells = self.table.parse(self.frame[rows], self.dialect)
        if self.summaries is not None:
            cells[-len(self.summaries) :] = self._history(rows, told)
        return cells

    def summarised(self, rows: Array) -> Cells:
        """As many of these shuffled rows as calibration needs."""
        return self.cells(rows[: MOST_SUMMARISED_CELLS // len(self.table.columns)])

    def people(self, rows: Array) -> Array | None:
        people = self.table.people_in(self.frame)
        return None if people is None else people[rows]

    def known_anomalies(self) -> KnownAnomalies:
        rows, incidents = self.anomalies, None
        if self.log is not None:
            keys = self.log["keys"][rows, : len(self.table.entities)].T
            incidents = min((np.unique(own, return_inverse=True)[1] for own in keys), key=np.max)
        rate = len(rows) / (len(rows) + len(self.normal))
        return KnownAnomalies(self.cells(rows), rate, self.people(rows), incidents)

    def places(self, seed: int) -> Floats:
        """For each normal row, from 0 to 1. The first are held out. For events those are the latest."""
        if self.log is not None:
            return ((-self.log["time"][self.normal]).argsort(kind="stable").argsort() + 0.5) / len(
                self.normal
            )
        in_order = np.sort(self.normal)
        frame = self.frame if len(in_order) == self.frame.height else self.frame[in_order]
        places = splits.places(self.table.columns, frame, self.table.people_in(frame), seed)
        return np.asarray(places[in_order.searchsorted(self.normal)])

    def _with_history(self, earlier: Sequence[Log]) -> Self:
        recorder = Recorder(self.table)
        batches = self.frame.iter_slices(_BATCH_ROWS)
        log = np.concatenate(
            [recorder.record(batch, self.table.parse(batch, self.dialect)) for batch in batches]
        )
        return replace(self, log=log, summaries=summaries_of(recorder, np.concatenate([*earlier, log]), log))

    def _history(self, rows: Array, told: bool) -> Floats:
        assert self.summaries is not None and self.log is not None
        values = self.summaries[:, rows]
        is_told = told & (self.log["id"][rows] % 2 == 0)
        for place, known in self.foresight.items():
            values[place, is_told] = known[rows[is_told]]
        return values


def settled(options: TrainOptions, frame: pl.DataFrame) -> TrainOptions:
    """With the events' time named, if the table leaves no doubt about it."""
    if not options.entity:
        if options.time or options.label_delay:
            raise InputError("--time and --label-delay are for events; name their --entity too")
        return options
    if options.label_delay and not options.label:
        raise InputError("--label-delay says when a label counts in history; name the --label too")
    if options.family in ("orderless", "nits-conv"):
        raise InputError(
            f"{options.family} cannot take history first; use another family for events", ("family",)
        )
    if options.time is not None and options.time not in frame.columns:
        raise unknown_column(options.time, frame.columns, ("--time",))
    times = (
        [options.time]
        if options.time
        else [s.name for s in frame if s.name not in options.ignore and holds_times(s)]
    )
    if len(times) != 1:
        found = f"{' and '.join(map(repr, times))} hold times" if times else "no column holds dates"
        raise InputError(f"{found}; say when each event happened with --time COLUMN")
    return TrainOptions(**options.model_dump(exclude_unset=True) | {"time": times[0]})


def _sorted_out(frame: pl.DataFrame, options: TrainOptions, purpose: str) -> tuple[Mask, Mask]:
    """The rows that the density learns from, and those that are labelled as anomalies."""
    is_anomaly = np.zeros(frame.height, bool)
    if options.label:
        is_anomaly = Labelling.parse(options.label, options.normal, frame.columns).verdicts(frame) == ANOMALY
    is_learned = is_normal(frame, options.normal) & ~is_anomaly
    if is_learned.sum() < splits.FOLDS:
        raise InputError(f"{purpose} needs at least {splits.FOLDS} rows, got {is_learned.sum()}")
    return is_learned, is_anomaly


def _shuffled(is_chosen: Mask, seed: int) -> Array:
    return np.random.default_rng(seed).permutation(np.flatnonzero(is_chosen))
