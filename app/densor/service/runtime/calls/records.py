"""The calls that answer a question about records."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec
import numpy as np
import polars as pl

from densor.anomaly.queue import candidate_count, review_queue
from densor.model import Model, Sent
from densor.schemas import api
from densor.schemas.layout import Cells
from densor.service.runtime.calls.base import (
    Call,
    Facts,
    Output,
    RecordsCall,
    SentRecords,
    quality,
    record_at,
    sent_value,
)
from densor.service.runtime.catalog import Served
from densor.service.runtime.monitor import pack_scored
from densor.service.runtime.sizes import RowSizes
from densor.tables.filling import filled_frame, filled_records
from densor.tables.io.frames import to_polars


class LogProbCall(RecordsCall[api.LogProbRequest]):
    """How likely and how unusual each record is."""

    options_type, answer_type, gives_frames = api.LogProbRequest, api.LogProbAnswer, True

    def __init__(self, options: api.LogProbRequest, as_frame: bool) -> None:
        super().__init__(options, as_frame)
        self.remembers = options.remember

    def row_bytes(self, sizes: RowSizes) -> int:
        return sizes.score + sizes.reasons * self.options.explain

    def answer(self, model: Model, cells: Cells, sent: Sent) -> Output:
        model.check_scorable(cells)
        scores, alpha = model.score_cells(cells, self.options.explain, sent), self.options.alpha
        rows = scores.frame(alpha) if self.as_frame else scores.rows(alpha)
        return Output(rows, pack_scored(cells, scores.p_value) if self.options.monitor else b"")


class ConditionalCall(RecordsCall[api.ConditionalRequest]):
    """The distribution of each record's targets, given its other values."""

    options_type, answer_type = api.ConditionalRequest, api.ConditionalAnswer

    @classmethod
    def example(cls, model: Model) -> dict[str, Any]:
        return super().example(model) | {"targets": [model.table.own_columns[-1].name]}

    def row_bytes(self, sizes: RowSizes) -> int:
        return sizes.distributions(self.options.targets, len(self.options.quantiles))

    def answer(self, model: Model, cells: Cells, sent: Sent) -> Output:
        return Output(model.condition_cells(cells, self.options))

    def facts(self, rows: Any, before: Facts | None) -> Facts:
        sizes = [row["effective_sample_size"] for row in [*rows, before] if row and not row["exact"]]
        return quality(min(sizes, default=None))


class UnusualCall(Call[api.UnusualRequest]):
    """The most unusual of the records, with their reasons. Records that look alike make one entry."""

    options_type, answer_type, merges = api.UnusualRequest, api.UnusualAnswer, False
    reads_history = True

    def answer_rows(self, rows: int) -> int:
        return min(rows, self.options.top)

    def row_bytes(self, sizes: RowSizes) -> int:
        return sizes.score + sizes.reasons + sizes.record

    def slices(self, served: Served, records: SentRecords, rows: int) -> Iterator[Output]:
        model, cells, alpha = served.model, self.cells(served, [records]), self.options.alpha
        plain, explained = (
            LogProbCall(api.LogProbRequest(records=[], alpha=alpha, explain=explain), as_frame=not explain)
            for explain in (False, True)
        )
        scores = pl.concat(
            output.rows.select("risk", "anomaly", "unseen")
            for output in plain.slices_of(model, cells, records, rows)
        )
        risk = scores["risk"].to_numpy()
        riskiest = np.argsort(-risk, kind="stable")[: candidate_count(len(cells))]
        entries = (
            review_queue(model.detector, cells[:, riskiest], risk[riskiest], self.options.top)
            if len(risk)
            else []
        )
        unseen = dict(scores["unseen"].explode().drop_nulls().value_counts().sort("unseen").iter_rows())
        facts = {"rows": len(records), "anomalies": scores["anomaly"].sum(), "unseen": unseen}
        for start in range(0, max(len(entries), 1), rows):
            some = entries[start : start + rows]
            places = [int(riskiest[entry.row]) for entry in some]
            sent = [record_at(records, place) for place in places]
            found = msgspec.to_builtins(
                explained.answer(model, cells[:, places], partial(sent_value, model, [sent])).rows,
                enc_hook=np.generic.item,
            )
            as_read = model.table.as_read(cells[:, places], sent)
            results = [
                score
                | {"row": place, "record": record, "look_alikes": entry.look_alikes}
                | {"look_alike_rows": riskiest[entry.rows[1:]].tolist()}
                for score, place, record, entry in zip(found, places, as_read, some, strict=True)
            ]
            yield Output(results, facts=facts)


class ImputeCall(Call[api.ImputeRequest]):
    """The records, with their empty cells filled."""

    options_type, answer_type, gives_frames = api.ImputeRequest, api.RecordsAnswer, True
    rows_field, merges, reads_history = "records", False, True

    @classmethod
    def example(cls, model: Model) -> dict[str, Any]:
        return {"records": [model.card.example | {model.table.own_columns[-1].name: None}]}

    def row_bytes(self, sizes: RowSizes) -> int:
        return sizes.record

    def slices(self, served: Served, records: SentRecords, rows: int) -> Iterator[Output]:
        model, options, cells = served.model, self.options, self.cells(served, [records])
        filled = model.impute_cells(cells, options.seed, options.first_row)
        if self.as_frame and not isinstance(records, pl.DataFrame):
            records = to_polars(list(records))
        for start in range(0, max(len(records), 1), rows):
            span = slice(start, start + rows)
            if isinstance(records, pl.DataFrame):
                frame = filled_frame(model.table, records[span], cells[:, span], filled[:, span])
                yield Output(frame if self.as_frame else frame.to_dicts())
            else:
                yield Output(filled_records(model.table, records[span], cells[:, span], filled[:, span]))


class TableCall(Call[api.RecordsRequest]):
    """A table as it is read, in the format asked for. No value is parsed or scored."""

    options_type, answer_type, gives_frames = api.RecordsRequest, api.RecordsAnswer, True
    rows_field, merges, is_cacheable = "records", False, False

    def row_bytes(self, sizes: RowSizes) -> int:
        return sizes.record

    def slices(self, served: Served, records: SentRecords, rows: int) -> Iterator[Output]:
        frame = records if isinstance(records, pl.DataFrame) else to_polars(list(records))
        for start in range(0, max(frame.height, 1), rows):
            part = frame.slice(start, rows)
            yield Output(part if self.as_frame else part.to_dicts())
