"""A trained model: columns, density and calibration behind the public methods."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, Self

import numpy as np
import polars as pl
import safetensors.torch
import torch
from torch import Tensor

from densor.anomaly import Detector
from densor.anomaly.drift import SIMULATED, Counts, DriftReport, Hours
from densor.anomaly.reasons.wording import RARE_VALUE
from densor.density import families
from densor.engine.runner import Runner, pick_device
from densor.history.reading import cells_of
from densor.history.wording import retold
from densor.queries import conditional, sample
from densor.queries.constraints import from_conditions
from densor.queries.impute import imputed
from densor.queries.likelihood import Estimate, Likelihood
from densor.queries.marginals import amended
from densor.queries.rollout import Rollout
from densor.queries.sample import Draws, Part
from densor.queries.scores import Scores
from densor.schemas.api import SampleRequest, ScoreOptions
from densor.schemas.card import Card
from densor.schemas.conditions import Conditions, Question
from densor.schemas.errors import InputError
from densor.schemas.frozen import Document
from densor.schemas.layout import OMITTED, Cells, Mask
from densor.schemas.options import Device
from densor.schemas.validation import checked
from densor.tables.filling import filled_like
from densor.tables.inference import load_table
from densor.tables.io.frames import (
    FrameKind,
    as_records,
    as_source,
    conditional_frame,
    frame_like,
    to_polars,
    vector_like,
)
from densor.tables.names import Names

SLICE_CELLS = 1 << 18
"""Bulk work goes in slices of about this many cells, which bounds its memory and keeps it in cache."""

Tensors = dict[str, Tensor]
Sent = Callable[[int, str], Any]
"""Gives the value that the caller sent, by row and column name."""


class Model:
    """Data is pandas, polars, Arrow, NumPy, records or a path. Results are the same kind of frame.

    For a model of events, a record's history is the earlier rows of the same data and of `history`.
    """

    def __init__(self, likelihood: Likelihood, detector: Detector, card: Card) -> None:
        self.likelihood, self.detector, self.card = likelihood, detector, card
        self.table = likelihood.table
        self._simulated = lru_cache(16)(self._simulate)
        self._unconditional = from_conditions(likelihood, Conditions())

    def __repr__(self) -> str:
        return f"<Model {self.card.family}: {len(self.table.own_columns)} columns, {self.card.rows:,} rows>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled graphs cannot be pickled, so a copy is restored from what a registry would store."""
        document, tensors = self.dump()
        return _unpickled, (
            document,
            safetensors.torch.save(tensors),
            "cpu" if self.device.type == "cpu" else "auto",
        )

    @property
    def device(self) -> torch.device:
        return self.likelihood.runner.device

    def log_prob(self, data: Any, history: Any = None) -> Any:
        """The natural logarithm of each record's probability, with omitted columns marginalised out."""
        cells = self.parse(data, history)
        self.check_scorable(cells)
        parts = [
            amended(self.likelihood, part, Estimate(self.likelihood.log_prob(part))).value
            for part in _slices(cells).values()
        ]
        return vector_like(parts[0] if len(parts) == 1 else np.concatenate(parts), data, "log_prob")

    def score(self, data: Any, alpha: float = 0.01, explain: bool = False, history: Any = None) -> Any:
        """A row for each record, with the fields of /log_prob as columns."""
        options = checked(ScoreOptions, alpha=alpha, explain=explain)
        cells = self.parse(data := _in_memory(data), history)
        sent = _lookup(data, Names(self.table.names)) if explain else None
        return frame_like(self.scores_of(cells, options.alpha, explain, sent), data)

    def conditional(
        self,
        data: Any,
        targets: Sequence[str] = (),
        quantiles: Sequence[float] = (0.05, 0.5, 0.95),
        event: Mapping[str, Any] | None = None,
        history: Any = None,
    ) -> Any:
        """Each target's distribution given the other values, as columns like `sex=female`, `mass.mean`."""
        question = checked(Question, targets=targets, quantiles=quantiles, event=event or {})
        parts = _slices(self.parse(data, history)).values()
        results = [result for part in parts for result in self.condition_cells(part, question)]
        return frame_like(conditional_frame(results), data)

    def impute(self, data: Any, seed: int | None = None, history: Any = None) -> Any:
        """The data with its empty cells filled: by the likeliest label or the median, or by seeded draws."""
        checked(SampleRequest, seed=seed)
        cells = self.parse(data := _in_memory(data), history)
        return filled_like(self.table, data, cells, self.impute_cells(cells, seed))

    def sample(
        self,
        n: int,
        seed: int | None = None,
        given: Mapping[str, Any] | None = None,
        rules: Sequence[Any] = (),
        restrict: bool = True,
        frame: FrameKind = "polars",
    ) -> Any:
        """Synthetic records. `given` has a value, `{"min": .., "max": ..}` or `{"in": [..]}` by column."""
        request = checked(SampleRequest, n=n, seed=seed, given=given or {}, rules=rules, restrict=restrict)
        seed = sample.new_seed() if request.seed is None else request.seed
        return frame_like(pl.concat(self.sample_batches(request.n, seed, request)), frame)

    def sample_batches(self, n: int, seed: int, conditions: Conditions) -> Iterator[pl.DataFrame]:
        """A sample of any size, a few thousand rows at a time."""
        return self.sample_parts(conditions, sample.split(n, seed))

    def sample_parts(self, conditions: Conditions, parts: Iterable[Part]) -> Iterator[pl.DataFrame]:
        draw = self._sampler(conditions)
        for part in parts:
            [draws] = draw([part])
            if isinstance(draws, InputError):
                raise draws
            yield self.table.to_frame(draws.cells, draws.origin)

    def parse(self, data: Any, history: Any = None) -> Cells:
        return cells_of(self.table, data, history)

    def check_scorable(self, cells: Cells) -> None:
        """Refuses what `score_cells` cannot answer, so that a batch never fails for one record's sake."""
        omitted = cells[: len(self.table.own_columns)] == OMITTED
        if not np.count_nonzero(omitted):
            return
        for row in np.flatnonzero(omitted.all(0)):
            raise InputError(
                "nothing is observed: give at least one of the model's columns", ("records", int(row))
            )
        self.likelihood.check_order(cells)

    def scores_of(
        self, cells: Cells, alpha: float = 0.01, explain: bool = False, sent: Sent | None = None
    ) -> pl.DataFrame:
        """`score_cells` for any number of rows."""
        self.check_scorable(cells)
        frames = [
            self.score_cells(part, explain, sent and partial(_shifted, sent, first)).frame(alpha)
            for first, part in _slices(cells).items()
        ]
        return pl.concat(frames, how="diagonal")

    def score_cells(self, cells: Cells, explain: bool = False, sent: Sent | None = None) -> Scores:
        """A new label has no cell of its own, so reasons show it only if `sent` can look it up."""
        encoded = self.table.encode(cells)
        terms, sizes = self.likelihood.marginal(encoded)
        p_value, risk, probability = self.detector.assess(cells, encoded, terms)
        reasons = self.detector.reasons(cells) if explain else None
        if reasons and self.table.events:
            reasons = [retold(self.table, record, own) for record, own in zip(cells.T, reasons, strict=True)]
        if reasons and sent:
            self._show_unseen(reasons, encoded.unseen, sent)
        one_pass = Estimate(self.likelihood.total(cells, encoded, terms), sizes)
        log_prob, sizes = amended(self.likelihood, cells, one_pass)
        unseen, missing = encoded.unseen[: len(self.table.own_columns)], self.table.missing(cells)
        return Scores(
            self.table.asked_for, log_prob, p_value, risk, probability, unseen, missing, sizes, reasons
        )

    def condition_cells(self, cells: Cells, question: Question) -> list[dict[str, Any]]:
        return conditional.answer(self.likelihood, self.table.without_outcomes(cells), question)

    def impute_cells(self, cells: Cells, seed: int | None = None, first_row: int = 0) -> Cells:
        return np.hstack(
            [
                imputed(self.likelihood, part, seed, first_row + first)
                for first, part in _slices(cells).items()
            ]
        )

    def draw(self, conditions: Conditions, parts: Sequence[Part]) -> list[Draws | InputError]:
        """One outcome for each part. Small parts share calls of the engine."""
        return self._sampler(conditions)(parts)

    def drift_report(self, counts: Counts) -> DriftReport:
        """`counts` are a sum of what `detector.drift.count` gives."""
        return self.detector.drift.report(counts, self._simulated)

    def _simulate(self, clock: Hours) -> Counts:
        cells = sample.tilted_records(self.likelihood, SIMULATED, dict(clock))
        p_values = np.concatenate([self.score_cells(part).p_value for part in _slices(cells).values()])
        return self.detector.drift.count(cells, p_values)

    def warm(self) -> None:
        """Compiles what the three calls use, and proves that the model answers them."""
        [draws] = self.draw(Conditions(restrict=False), [Part(2, seed=0)])
        if isinstance(draws, InputError):
            raise draws
        if not np.isfinite(self.score_cells(draws.cells).log_prob).all():
            raise InputError("the model gives no finite score to its own samples")
        self.likelihood.programs.compile_all()
        self.detector.warm()

    def dump(self) -> tuple[Document, Tensors]:
        detector, detector_tensors = self.detector.dump()
        document = {
            "table": self.table.model_dump(mode="json"),
            "card": self.card.model_dump(mode="json"),
            "detector": detector,
        }
        groups = {"density": self.likelihood.density.state_dict(), "detector": detector_tensors}
        return document, {
            f"{group}.{name}": tensor.detach().cpu().contiguous()
            for group, tensors in groups.items()
            for name, tensor in tensors.items()
        }

    @classmethod
    def restore(cls, document: Document, tensors: Tensors, device: Device = "auto") -> Self:
        table, card = load_table(document["table"]), Card.model_validate(document["card"])
        density = families.build(card.family, table.layout, card.architecture)
        density.load_state_dict(_group(tensors, "density"))
        likelihood = Likelihood(table, density, Runner(pick_device(device), cached=True))
        return cls(
            likelihood, Detector.restore(likelihood, document["detector"], _group(tensors, "detector")), card
        )

    def _show_unseen(self, reasons: list[list[dict[str, Any]]], unseen: Mask, sent: Sent) -> None:
        for row in np.flatnonzero(unseen.any(0)).tolist():
            for reason in reasons[row]:
                column = self.table.index(reason["column"])
                if unseen[column, row] and not self.table.columns[column].ordered:
                    reason["value"] = value = sent(row, reason["column"])
                    reason["text"] = reason["text"].replace(RARE_VALUE, f"{value}, {RARE_VALUE}", 1)

    def _sampler(self, conditions: Conditions) -> Callable[[Sequence[Part]], list[Draws | InputError]]:
        if self.table.events:
            return Rollout(self.likelihood, conditions).draw
        is_plain = conditions.restrict and not conditions.given and not conditions.rules
        return partial(
            sample.draw, self._unconditional if is_plain else from_conditions(self.likelihood, conditions)
        )


def _unpickled(document: Document, tensors: bytes, device: Device) -> Model:
    return Model.restore(document, safetensors.torch.load(tensors), device)


def _in_memory(data: Any) -> Any:
    """A file or an address is read once, however many times its rows are needed."""
    return data if as_source(data) is None else to_polars(data)


def _lookup(data: Any, names: Names) -> Sent:
    records = as_records(data)
    frame = to_polars(data) if records is None else None

    def find(row: int, name: str) -> Any:
        record = frame.row(row, named=True) if frame is not None else (records or [])[row]
        return next((value for key, value in record.items() if names.find(key) == name), None)

    return find


def _shifted(sent: Sent, first_row: int, row: int, name: str) -> Any:
    return sent(first_row + row, name)


def _slices(cells: Cells) -> dict[int, Cells]:
    """By their first row."""
    rows = max(SLICE_CELLS // len(cells), 1024)
    return {start: cells[:, start : start + rows] for start in range(0, max(cells.shape[1], 1), rows)}


def _group(tensors: Tensors, group: str) -> Tensors:
    return {
        name.partition(".")[2]: tensor for name, tensor in tensors.items() if name.startswith(f"{group}.")
    }
