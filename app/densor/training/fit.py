"""From a table to a calibrated model."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
import torch

from densor.anomaly import Fold, KnownAnomalies
from densor.density import families
from densor.engine.program import Array
from densor.engine.runner import Runner, pick_device
from densor.engine.threads import thread_count
from densor.model import Model
from densor.queries.likelihood import Likelihood
from densor.schemas.errors import InputError
from densor.schemas.layout import Cells
from densor.schemas.options import Recipe, TrainOptions
from densor.tables import splits
from densor.tables.image import dequantised
from densor.tables.inference import infer_table, normal_rows
from densor.tables.io.frames import to_polars
from densor.tables.labelling import ANOMALY, Labelling
from densor.tables.splits import FOLDS
from densor.tables.table import Table
from densor.tables.text.dialect import Dialect
from densor.training.batches import TrainingRows
from densor.training.calibrate import calibrated
from densor.training.inheritance import Predecessor, inheritable, layered
from densor.training.shares import match_shares
from densor.training.sizing import size
from densor.training.trainer import Outcome, Trainer
from densor.training.trainer import Progress as Progress

CROSS_FITTED_BELOW = 2000
MOST_SUMMARISED_CELLS = 1 << 22
CALIBRATION_ROWS = 40_000
"""Calibration takes about as long as training on this many rows, and must fit in `max_time` too."""

PRODUCTS_PER_THREAD = 200_000_000
"""Threads wait for each other at every operation. Sharing a smaller step gains little, and on a busy machine
makes it ten times slower."""


@contextmanager
def _own_torch_state(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds torch, and afterwards leaves its random state and threads as the caller had them."""
    threads = torch.get_num_threads()
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []), torch.enable_grad():
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


@dataclass(frozen=True)
class Training:
    """Trains densities for one table. Each run fills the stretch of the progress bar that it is given."""

    table: Table
    frame: pl.DataFrame
    options: TrainOptions
    recipe: Recipe
    deadline: float | None = None
    on_progress: Callable[[Progress], None] | None = None
    spare_rows: int = 0
    stretch: tuple[float, float] = (0.0, 1.0)
    dialect: Dialect = field(default_factory=dict)

    def cells(self, index: Array) -> Cells:
        return self.table.parse(self.frame[index], self.dialect)

    def summarised(self, index: Array) -> Cells:
        """As many of these shuffled rows as calibration needs."""
        return self.cells(index[: MOST_SUMMARISED_CELLS // len(self.table.columns)])

    def shuffled(self) -> Array:
        return np.random.default_rng(self.options.seed).permutation(self.frame.height)

    def places(self) -> Array:
        return splits.places(self.frame.height, self.table.people_in(self.frame), self.options.seed)

    def fold(self, likelihood: Likelihood, index: Array, held_out: Cells) -> Fold:
        train, people = self.summarised(index), self.table.people_in(self.frame)
        return Fold(likelihood, train, held_out, None if people is None else people[index[: train.shape[1]]])

    def train(self, index: Array, valid: Cells | None, stop_at: float = 1.0) -> tuple[Likelihood, Outcome]:
        table, options, schedule = self.table, self.options, self.recipe.schedule
        device = pick_device(options.device)
        rows = TrainingRows(lambda part: table.encode(self.cells(part)), index, len(table.layout))
        with _own_torch_state(options.seed, device):
            density = families.build(options.family, table.layout, self.recipe.architecture, schedule.dropout)
            products = schedule.batch_size * sum(weight.numel() for weight in density.parameters())
            useful = max(products // PRODUCTS_PER_THREAD, 1)
            torch.set_num_threads(min(torch.get_num_threads(), thread_count(), useful))
            rng, spare = (
                np.random.default_rng(options.seed),
                self.spare_rows * (self.stretch[1] - self.stretch[0]),
            )
            trainer = Trainer(density, schedule, self._seconds(), rng, device, spare)
            outcome = trainer.run(rows, None if valid is None else table.encode(valid), self._report, stop_at)
        return Likelihood(table, density, Runner(device).eager()), outcome

    def _seconds(self) -> float | None:
        if self.deadline is None:
            return None
        start, end = self.stretch
        return max(self.deadline - time.perf_counter(), 1e-3) * (end - start) / (1 - start)

    def _report(self, progress: Progress) -> None:
        start, end = self.stretch
        if self.on_progress:
            self.on_progress(progress._replace(fraction=start + min(progress.fraction, 1) * (end - start)))


def fit(
    data: Any,
    options: TrainOptions | None = None,
    valid: Any = None,
    inherit: Predecessor | None = None,
    on_table: Callable[[Table, TrainOptions], None] | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Model:
    """Infers the columns, trains a density, and calibrates its p-values on rows it has not seen.

    Those are `valid` if given, and else a tenth of the rows. A small table cannot spare them: it is
    cross-fitted, and the final density learns from every row.
    """
    options = options or TrainOptions()
    start = time.perf_counter()
    data = to_polars(data)
    if inherit:
        options = layered(inheritable(inherit.options, data.columns), options)
    frame, labelled = usable_rows(data, options, "training")
    table = infer_table(frame, options, inherit and inherit.table)
    if on_table:
        on_table(table, options)
    deadline = options.max_time and start + options.max_time
    job = Training(
        table,
        frame,
        options,
        size(table.layout, frame.height, options),
        deadline,
        on_progress,
        CALIBRATION_ROWS,
    )
    if valid is None and frame.height < CROSS_FITTED_BELOW:
        final, folds, outcome = _cross_fit(job)
    else:
        held_out, index = hold_out(job, valid)
        likelihood, outcome = job.train(index, held_out)
        folds = [final := job.fold(likelihood, index, held_out)]
    match_shares(final.likelihood, options.seed)
    rate = labelled.height / (labelled.height + frame.height)
    anomalies = KnownAnomalies(table.parse(labelled), rate) if options.label else None
    model = calibrated(final, folds, options, job.recipe.architecture, anomalies)
    model.card.rows, model.card.curve = frame.height, outcome.curve
    model.card.metrics["train_seconds"] = time.perf_counter() - start
    return model


def usable_rows(data: Any, options: TrainOptions, purpose: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows that the density learns from, and those that are labelled as anomalies."""
    frame = to_polars(data)
    labelled = frame.clear()
    if options.label:
        is_anomaly = Labelling.parse(options.label, options.normal, frame.columns).verdicts(frame) == ANOMALY
        frame, labelled = frame.filter(~is_anomaly), frame.filter(is_anomaly)
    frame = dequantised(normal_rows(frame, options), options)
    if frame.height < FOLDS:
        raise InputError(f"{purpose} needs at least {FOLDS} rows, got {frame.height}")
    return frame, labelled


def hold_out(job: Training, valid: Any) -> tuple[Cells, Array]:
    """The held-out cells, and the rows left for training."""
    index = job.shuffled()
    if valid is None:
        is_held_out = splits.is_held_out(job.places())[index]
        return job.summarised(index[is_held_out]), index[~is_held_out]
    frame, _ = usable_rows(valid, job.options, "validation")
    checking = replace(job, frame=frame, dialect=job.table.dialect([frame]))
    return checking.summarised(checking.shuffled()), index


def _cross_fit(job: Training) -> tuple[Fold, list[Fold], Outcome]:
    """The folds say how long to train, as well as how unusual a new row looks."""
    jobs = [replace(job, stretch=(run / (FOLDS + 1), (run + 1) / (FOLDS + 1))) for run in range(FOLDS + 1)]
    index = job.shuffled()
    folds, outcomes, fold_of = [], [], (job.places()[index] * FOLDS).astype(int)
    for fold in range(FOLDS):
        train, held_out = index[fold_of != fold], job.cells(index[fold_of == fold])
        likelihood, outcome = jobs[fold].train(train, held_out)
        folds.append(job.fold(likelihood, train, held_out))
        outcomes.append(outcome)
    stop_at = statistics.median(outcome.best_fraction for outcome in outcomes)
    return job.fold(jobs[-1].train(index, None, stop_at)[0], index, job.cells(index[:0])), folds, outcomes[0]
