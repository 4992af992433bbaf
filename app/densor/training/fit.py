"""From a table to a calibrated model."""

import copy
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from densor.anomaly import Fold
from densor.anomaly.labels.learning import check_enough
from densor.density import families
from densor.density.density import Density
from densor.engine.program import Array
from densor.engine.runner import Runner, pick_device
from densor.engine.threads import thread_count
from densor.model import Model
from densor.queries.likelihood import Likelihood
from densor.schemas.layout import Cells
from densor.schemas.options import Recipe, TrainOptions
from densor.tables import splits
from densor.tables.io.frames import to_polars
from densor.tables.splits import FOLDS
from densor.tables.table import Table
from densor.training.batches import TrainingRows
from densor.training.calibrate import calibrated
from densor.training.data import TrainingData, settled
from densor.training.distil import distil
from densor.training.inheritance import Predecessor, inheritable, layered
from densor.training.shares import match_shares
from densor.training.sizing import SMALL_ROWS, folds_to_train, size
from densor.training.trainer import Outcome, Trainer
from densor.training.trainer import Progress as Progress

CATCH_UP_SHARE = 0.2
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

    data: TrainingData
    options: TrainOptions
    recipe: Recipe
    deadline: float | None = None
    on_progress: Callable[[Progress], None] | None = None
    spare_rows: int = 0
    stretch: tuple[float, float] = (0.0, 1.0)

    def untrained(self) -> Density:
        layout, recipe = self.data.table.layout, self.recipe
        return families.build(self.options.family, layout, recipe.architecture, recipe.schedule.dropout)

    def fold(
        self, likelihood: Likelihood, index: Array, held_out: Cells, beside: Cells | None = None
    ) -> Fold:
        train = self.data.summarised(index)
        return Fold(likelihood, train, held_out, self.data.people(index[: train.shape[1]]), beside)

    def finish(self, likelihood: Likelihood, outcome: Outcome) -> None:
        """What is learned from the density's own draws."""
        schedule, seed = self.recipe.schedule, self.options.seed
        match_shares(likelihood, seed)
        if schedule.complete_share < 1:
            with _own_torch_state(seed, likelihood.runner.device):
                torch.set_num_threads(1)
                distil(likelihood, round(schedule.steps * (1 - outcome.best_fraction)), self._seconds(), seed)

    def train(
        self, index: Array, valid: Cells | None, stop_at: float = 1.0, start: Density | None = None
    ) -> tuple[Likelihood, Outcome]:
        """From a copy of `start`, if given."""
        table, options, schedule = self.data.table, self.options, self.recipe.schedule
        device, rng = pick_device(options.device), np.random.default_rng(options.seed)
        rows = TrainingRows(
            lambda part: table.encode(self.data.cells(part, told=True)), index, len(table.layout)
        )
        with _own_torch_state(options.seed, device):
            density = copy.deepcopy(start) if start else self.untrained()
            products = schedule.batch_size * sum(weight.numel() for weight in density.parameters())
            useful = max(products // PRODUCTS_PER_THREAD, 1)
            torch.set_num_threads(min(torch.get_num_threads(), thread_count(), useful))
            spare = self.spare_rows * (self.stretch[1] - self.stretch[0])
            trainer = Trainer(density, schedule, self._seconds(), rng, device, spare)
            if start is None:
                trainer.start_from_marginals(rows)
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
    start, frame, options = time.perf_counter(), to_polars(data), options or TrainOptions()
    if inherit:
        options = layered(inheritable(inherit.options, frame.columns), options)
    options = settled(options, frame)
    rows = TrainingData.read(frame, options, inherit and inherit.table)
    if options.label:
        check_enough(len(rows.anomalies))
    if on_table:
        on_table(rows.table, options)
    recipe, deadline = size(rows.table.layout, len(rows.normal), options), options.max_time
    job = Training(rows, options, recipe, deadline and start + deadline, on_progress, CALIBRATION_ROWS)
    is_small = valid is None and len(rows.normal) < SMALL_ROWS
    final, folds, outcome = _cross_fit(job) if is_small else _single_fit(job, valid)
    job.finish(final.likelihood, outcome)
    anomalies = rows.known_anomalies() if options.label else None
    model = calibrated(final, folds, options, recipe.architecture, anomalies)
    model.card.rows, model.card.curve = len(rows.normal), outcome.curve
    usual = size(rows.table.layout, len(rows.normal), TrainOptions(family=options.family))
    model.card.metrics["default_steps"] = usual.schedule.steps
    model.card.metrics["train_seconds"] = time.perf_counter() - start
    return model


def hold_out(job: Training, valid: Any) -> tuple[Cells, Array, Cells | None]:
    """The held-out cells, the rows left for training, and the cells of those that were next in line."""
    rows = job.data
    if valid is None:
        is_held_out = splits.is_held_out(places := rows.places(job.options.seed))
        is_next = ~is_held_out & (places < 2 * is_held_out.mean())
        held_out, beside = (rows.summarised(rows.normal[chosen]) for chosen in (is_held_out, is_next))
        return held_out, rows.normal[~is_held_out], beside if is_next.any() else None
    others = rows.validation(valid, job.options)
    return others.summarised(others.normal), rows.normal, None


def _single_fit(job: Training, valid: Any) -> tuple[Fold, list[Fold], Outcome]:
    held_out, index, beside = hold_out(job, valid)
    # The latest events are held out, but a history can only be drawn to an end that the network has seen.
    catch_up = CATCH_UP_SHARE * (job.data.table.events is not None and valid is None)
    likelihood, outcome = replace(job, stretch=(0, 1 - catch_up)).train(index, held_out)
    final = fold = job.fold(likelihood, index, held_out, beside)
    if catch_up:
        last = replace(job, stretch=(1 - catch_up, 1))
        final = job.fold(_caught_up(last, likelihood, catch_up), index, held_out)
    return final, [fold], outcome


def _caught_up(job: Training, trained: Likelihood, share: float) -> Likelihood:
    """A copy that goes on learning from every row, for a share of the steps."""
    schedule = job.recipe.schedule
    shorter = {"steps": max(round(schedule.steps * share), 1), "learning_rate": schedule.learning_rate / 2}
    recipe = Recipe(architecture=job.recipe.architecture, schedule=schedule.model_copy(update=shorter))
    return replace(job, recipe=recipe).train(job.data.normal, None, start=trained.density)[0]


def _cross_fit(job: Training) -> tuple[Fold, list[Fold], Outcome]:
    """The folds say how long to train, as well as how unusual a new row looks."""
    count = folds_to_train(job.data.table.layout, len(job.data.normal))
    runs = count + (1 if count == FOLDS else CATCH_UP_SHARE)
    jobs = [replace(job, stretch=(run / runs, min((run + 1) / runs, 1))) for run in range(count + 1)]
    index, fold_of = job.data.normal, (job.data.places(job.options.seed) * FOLDS).astype(int)
    folds, outcomes = [], []
    for fold in range(count):
        train, held_out = index[fold_of != fold], job.data.cells(index[fold_of == fold])
        likelihood, outcome = jobs[fold].train(train, held_out)
        beside = job.data.cells(index[fold_of == (fold + 1) % FOLDS])
        folds.append(job.fold(likelihood, train, held_out, beside))
        outcomes.append(outcome)
    stop_at = statistics.median(outcome.best_fraction for outcome in outcomes)
    if count == FOLDS:
        likelihood, _ = jobs[-1].train(index, None, stop_at)
    else:
        # The detector keeps to that fold's rows: so few folds say too little of how one refitted would vary.
        likelihood, index = _caught_up(jobs[-1], likelihood, CATCH_UP_SHARE * stop_at), train
    return job.fold(likelihood, index, job.data.cells(index[:0])), folds, Outcome(outcomes[0].curve, stop_at)
