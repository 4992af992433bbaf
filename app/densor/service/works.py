"""What a batch of each call does: parse once, run the model once, and write each caller's share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, compress, pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from msgspec import Raw

from densor.queries.sample import Draws, Part
from densor.queries.scores import Scores
from densor.schemas.conditions import Conditions, Question
from densor.schemas.errors import InputError
from densor.schemas.layout import Cells, Mask
from densor.service.bodies import decode_records
from densor.service.catalog import Served
from densor.service.monitor import pack_scored
from densor.tables.table import Table

encode = msgspec.json.Encoder(decimal_format="number", enc_hook=np.generic.item).encode


@dataclass(frozen=True)
class Parsed:
    """A table's rows, as they were sent and as cells."""

    frame: pl.DataFrame
    cells: Cells

    def __len__(self) -> int:
        return self.frame.height

    def __getitem__(self, rows: slice | list[int]) -> "Parsed":
        return Parsed(self.frame[rows], self.cells[:, rows])


Piece = list[Raw] | Parsed
"""Some of a request's records."""


class Share(NamedTuple):
    """One job's part of an answer."""

    rows: Any
    """A frame, or the items of a JSON array without its brackets."""
    scored: bytes = b""
    effective_sample_size: float | None = None


class _Score(msgspec.Struct, omit_defaults=True, gc=False):
    """`schemas.api.Score`, in a form that takes a tenth of the time to write."""

    log_prob: float
    p_value: float
    risk: float
    anomaly: bool
    unseen: Sequence[str]
    missing: Sequence[str]
    exact: bool
    effective_sample_size: float | None = None
    reasons: list[dict[str, Any]] | None = None


class Scoring(msgspec.Struct, frozen=True):
    served: Served
    alpha: float
    explain: bool
    as_frame: bool

    def __call__(self, items: Sequence[Piece]) -> list[Share]:
        model = self.served.model
        cells = _parse(model.table, items)
        model.check_scorable(cells)
        scores = model.score_cells(cells, self.explain, partial(_sent, items))
        scored = pack_scored(cells, scores.p_value)
        if self.as_frame:
            frame = scores.frame(model.table.names, self.alpha)
            return [Share(frame[span], scored[span].tobytes()) for span in _spans(items)]
        results = _score_rows(scores, model.table.names, self.alpha)
        return [Share(_items(results[span]), scored[span].tobytes()) for span in _spans(items)]


class Conditioning(msgspec.Struct, frozen=True):
    served: Served
    question: str
    """As JSON, which can be hashed."""

    def __call__(self, items: Sequence[Piece]) -> list[Share]:
        model = self.served.model
        results = model.condition_cells(
            _parse(model.table, items), Question.model_validate_json(self.question)
        )
        return [self._share(results[span]) for span in _spans(items)]

    @staticmethod
    def _share(results: list[dict[str, Any]]) -> Share:
        sizes = [result["effective_sample_size"] for result in results if not result["exact"]]
        return Share(_items(results), effective_sample_size=min(sizes, default=None))


class Sampling(msgspec.Struct, frozen=True):
    served: Served
    conditions: str
    as_frame: bool

    def __call__(self, parts: Sequence[Part]) -> list[Share | InputError]:
        outcomes = self.served.model.draw(Conditions.model_validate_json(self.conditions), parts)
        return [
            outcome if isinstance(outcome, InputError) else self._share(outcome, part)
            for outcome, part in zip(outcomes, parts, strict=True)
        ]

    def _share(self, draws: Draws, part: Part) -> Share:
        table, drawn = self.served.model.table, (draws.cells, part.rng("ids"), part.first_row)
        rows = table.to_frame(*drawn) if self.as_frame else _items(table.to_records(*drawn))
        return Share(rows, effective_sample_size=draws.effective_sample_size)


def _parse(table: Table, items: Sequence[Piece]) -> Cells:
    """JSON records are parsed together, which costs each request less than parsing its own."""
    texts = [item for item in items if isinstance(item, list)]
    if len(texts) == len(items):
        return table.parse_records(decode_records([text for item in texts for text in item]))
    return np.hstack([_parse(table, [item]) if isinstance(item, list) else item.cells for item in items])


def _sent(items: Sequence[Piece], row: int, name: str) -> object:
    """A value as the caller wrote it."""
    item, span = next(pair for pair in zip(items, _spans(items), strict=True) if row < pair[1].stop)
    row -= span.start
    record = decode_records([item[row]])[0] if isinstance(item, list) else item.frame.row(row, named=True)
    return record.get(name)


def _spans(items: Sequence[Piece]) -> Iterator[slice]:
    return (slice(*ends) for ends in pairwise(accumulate(map(len, items), initial=0)))


def _items(values: Sequence[object]) -> Raw:
    return Raw(encode(values)[1:-1])


def _score_rows(scores: Scores, names: Sequence[str], alpha: float) -> list[_Score]:
    numbers = zip(scores.log_prob.tolist(), scores.p_value.tolist(), scores.risk.tolist(), strict=True)
    rows = [_Score(log_prob, p, risk, p <= alpha, (), (), True) for log_prob, p, risk in numbers]
    for row, marked in _marked(scores.unseen, names):
        rows[row].unseen = marked
    for row, marked in _marked(scores.missing, names):
        rows[row].missing = marked
    if scores.effective_sample_size is not None:
        for row in np.flatnonzero(~scores.exact).tolist():
            rows[row].exact, rows[row].effective_sample_size = False, scores.effective_sample_size[row].item()
    if scores.reasons is not None:
        for score, reasons in zip(rows, scores.reasons, strict=True):
            score.reasons = reasons
    return rows


def _marked(marks: Mask, names: Sequence[str]) -> list[tuple[int, list[str]]]:
    """The rows that have marks, each with its marked columns. Most batches have none."""
    if not np.count_nonzero(marks):
        return []
    rows = np.flatnonzero(marks.any(axis=0))
    patterns = zip(rows.tolist(), marks[:, rows].T.tolist(), strict=True)
    return [(row, list(compress(names, pattern))) for row, pattern in patterns]
