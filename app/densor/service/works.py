"""What a batch of each call does: parse once, run the model once, and write each caller's share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from msgspec import Raw

from densor.queries.sample import Draws, Part
from densor.schemas.conditions import Conditions, Question
from densor.schemas.errors import InputError
from densor.schemas.layout import Cells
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
            frame = scores.frame(self.alpha)
            return [Share(frame[span], scored[span].tobytes()) for span in _spans(items)]
        results = scores.rows(self.alpha)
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
        return table.parse_together(
            decode_records([text for item in texts for text in item]), map(len, texts)
        )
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
