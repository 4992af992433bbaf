"""Fits a density's weights, and keeps the ones that do best on held-out rows."""

import copy
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from densor.density.density import Density
from densor.engine.gpu import Graph, the_gpu
from densor.schemas.card import CurvePoint
from densor.schemas.layout import Encoded
from densor.schemas.options import Schedule
from densor.training.batches import Batch, TrainingRows, random_masks
from densor.training.optimizer import Optimizer

CHECKS = 25
"""How often the held-out rows are scored over a whole schedule."""

PATIENCE = 4
TOLERANCE = 0.02
"""Held-out likelihoods within this many nats count as equal. The later weights then win: rare patterns and
conditional queries go on improving when the joint has levelled off."""

WARM_UP, DECAY = 0.02, 0.7
AVERAGED_SHARE = 0.1
"""The running average of the weights reaches back over about this share of the steps so far."""

CHECKED_ROWS = 4096


class Progress(NamedTuple):
    fraction: float
    valid_log_prob: float | None


class Outcome(NamedTuple):
    curve: list[CurvePoint]
    best_fraction: float
    """How far along the schedule the kept weights were."""


def rate_share(fraction: float) -> float:
    """Up, level, then down to nothing."""
    return min((fraction + 1e-3) / WARM_UP, 1, (1 - fraction) / DECAY)


def _low_precision(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        is_quick = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_quick = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_quick else torch.float32


class Step:
    """One update of the weights. On a GPU it is captured, and replayed on each new batch."""

    def __init__(
        self, density: Density, schedule: Schedule, device: torch.device, captured: bool = True
    ) -> None:
        self.density, self.device = density.to(device).train(), device
        self.optimizer = Optimizer(density, schedule, _low_precision(device))
        self.captured = captured and device.type == "cuda"
        self._replay: tuple[Graph, Batch] | None = None

    def __call__(self, batch: Batch, rate: float) -> None:
        if self.captured and self._replay is None:
            # The rate is still zero, so warming up leaves the weights as they are.
            self._replay = the_gpu().capture(lambda: self._run(batch)), batch
        self.optimizer.rate.fill_(rate)
        if self._replay is None:
            return self._run(batch)
        graph, inputs = self._replay
        torch._foreach_copy_(inputs, batch)
        return graph.replay()

    def _run(self, batch: Batch) -> None:
        dtype = self.optimizer.dtype
        with torch.autocast(self.device.type, dtype, enabled=dtype != torch.float32, cache_enabled=False):
            loss = -self.density.objective(*batch).mean()
        torch.autograd.backward(loss)
        self.optimizer.step()


class Trainer:
    """Runs a schedule that ends after its steps or within `seconds`, whichever comes first.

    It leaves spare the time that `spare_rows` more rows would take, or at most half of `seconds`.
    """

    def __init__(
        self,
        density: Density,
        schedule: Schedule,
        seconds: float | None,
        rng: np.random.Generator,
        device: torch.device,
        spare_rows: float = 0,
    ) -> None:
        self.density, self.schedule, self.seconds, self.rng, self.device = (
            density,
            schedule,
            seconds,
            rng,
            device,
        )
        self.spare_steps = spare_rows / schedule.batch_size
        self.owner = np.array([variable.column for variable in density.layout])

    def start_from_marginals(self, train: TrainingRows) -> None:
        encoded = train.encode(train.index[:CHECKED_ROWS])
        self.density.start_from(torch.tensor(encoded.state), torch.tensor(encoded.centre))

    def run(
        self,
        train: TrainingRows,
        valid: Encoded | None,
        report: Callable[[Progress], None],
        stop_at: float = 1.0,
    ) -> Outcome:
        """Leaves the best weights in the density; without `valid`, those at `stop_at` of the schedule."""
        deadline = time.perf_counter() + (self.seconds or np.inf)
        seen = train.encode(train.index[:CHECKED_ROWS])
        step = Step(self.density, self.schedule, self.device)
        average = copy.deepcopy(self.density).eval().requires_grad_(False)
        averaged: list[Tensor] = list(average.parameters())
        weights = [parameter.detach() for parameter in self.density.parameters()]
        curve: list[CurvePoint] = []
        best, best_fraction, best_check, fraction = averaged, stop_at, 0, 0.0
        start = time.perf_counter()
        for steps, batch in enumerate(self._batches(train), start=1):
            step(batch, self.schedule.learning_rate * rate_share(fraction))
            torch._foreach_lerp_(averaged, weights, 1 / (1 + AVERAGED_SHARE * (steps - 1)))
            elapsed = time.perf_counter() - start
            fraction = self._fraction(steps, elapsed, max(deadline - start, 1e-3))
            if valid is not None and fraction * CHECKS >= len(curve) + 1:
                train_score, valid_score = self._score(average, seen, rows=512), self._score(average, valid)
                curve.append(CurvePoint(step=steps, seconds=elapsed, train=train_score, valid=valid_score))
                if valid_score >= max(point.valid for point in curve) - TOLERANCE:
                    best, best_fraction, best_check = [x.clone() for x in averaged], fraction, len(curve) - 1
            report(Progress(fraction / stop_at, curve[best_check].valid if curve else None))
            if fraction >= stop_at or len(curve) - best_check > PATIENCE:
                break
        torch._foreach_copy_(weights, best)
        self.density.eval().zero_grad()
        return Outcome(curve, best_fraction)

    def _fraction(self, steps: int, elapsed: float, seconds: float) -> float:
        needed = elapsed * (1 + min(self.spare_steps / steps, 1))
        return min(max(steps / self.schedule.steps, needed / seconds), 1)

    def _batches(self, train: TrainingRows) -> Iterator[Batch]:
        size, share = min(self.schedule.batch_size, len(train)), self.schedule.complete_share
        asks_anything = self.density.network.any_order and share < 1
        for batch in train.batches(size, self.rng, self.device):
            masks = random_masks(self.owner, size, share, self.rng) if asks_anything else []
            yield batch + [torch.from_numpy(mask).to(self.device) for mask in masks]

    @torch.no_grad()
    def _score(self, density: Density, encoded: Encoded, rows: int = CHECKED_ROWS) -> float:
        """Mean log-likelihood, in the data's units."""
        # Plain torch masks the weights anew for each block, so small blocks of a wide table cost double.
        size = max(density.block, self.schedule.batch_size)
        tensors = (torch.tensor(x[:, :rows], device=self.device) for x in encoded.inputs)
        blocks = zip(*(torch.split(tensor, size, -1) for tensor in tensors), strict=True)
        total = torch.cat([density.objective(*block) for block in blocks]).double().mean()
        return float(total) + float(encoded.offset[:, :rows].sum(0).mean())
