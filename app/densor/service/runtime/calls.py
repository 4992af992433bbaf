"""What each call does, as plain functions from records to rows. They know nothing of threads or HTTP.

To add a call on records, subclass `RecordsCall` and list it in `CALLS`. That gives it a route on both
transports, tables in and out, batching, slicing, limits, the cache and its entry in the OpenAPI document.
"""

import hashlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Generic, TypeVar

import msgspec
import numpy as np
import polars as pl

from densor.anomaly.queue import candidate_count, review_queue
from densor.model import Model, Sent
from densor.queries.sample import Draws, Part, new_seed, split
from densor.schemas import api
from densor.schemas.conditions import Conditions
from densor.schemas.errors import InputError
from densor.schemas.layout import Cells
from densor.service.runtime.monitor import pack_scored
from densor.service.runtime.sizes import RowSizes

SentRecords = Sequence[api.Record] | pl.DataFrame
Options = TypeVar("Options", bound=api.ModelRequest)
Facts = dict[str, Any]
"""An answer's fields besides its rows."""


class Output(msgspec.Struct, gc=False):
    """All or some of one request's answer."""

    rows: Any
    """A list, or a frame if that was asked for."""
    scored: bytes = b""
    facts: Facts | None = None


class Call(Generic[Options]):
    """A request but for its records. It is shared and may be run again, so running it changes nothing."""

    options_type: ClassVar[type[api.ModelRequest]]
    answer_type: ClassVar[type[api.Answer]]
    rows_field: ClassVar[str] = "results"
    gives_frames: ClassVar[bool] = False

    is_cacheable = True
    merges = True
    """Whether small requests share a `batch`. If not, each is answered by `slices`."""
    blocks = False
    """Whether it waits on another system, and so must stay off the event loop."""

    def __init__(self, options: Options, as_frame: bool) -> None:
        self.options, self.as_frame = options, as_frame
        shared = f"{type(self).__name__} {as_frame} {self._shared_options()}"
        self.key = hashlib.sha256(shared.encode()).digest()
        """Calls with equal keys can share a batch."""

    @classmethod
    def example(cls, model: Model) -> dict[str, Any]:
        """A request that this model answers."""
        return {"records": [model.card.example]}

    def count(self, records: SentRecords) -> int:
        """The rows to work on."""
        return len(records)

    def answer_rows(self, rows: int) -> int:
        return rows

    def row_bytes(self, sizes: RowSizes) -> int:
        raise NotImplementedError

    def batch(
        self, model: Model, requests: Sequence[tuple[Any, SentRecords]]
    ) -> Sequence[Output | Exception]:
        """An outcome for each of several small requests, given as their calls and records."""
        raise NotImplementedError

    def slices(self, model: Model, records: SentRecords, rows: int) -> Iterator[Output]:
        """One request's answer, at most so many rows at a time. The last slice has the facts."""
        raise NotImplementedError

    def _shared_options(self) -> str:
        return self.options.model_dump_json(exclude={"model"})


class RecordsCall(Call[Options]):
    """A call with a row of answer for each record."""

    def answer(self, model: Model, cells: Cells, sent: Sent) -> Output:
        """These rows may come from several requests, or be a slice of one."""
        raise NotImplementedError

    def facts(self, rows: Any, before: Facts | None) -> Facts | None:
        """The facts about a request's answer, from some more of its rows and the facts so far."""
        return None

    def batch(
        self, model: Model, requests: Sequence[tuple[Any, SentRecords]]
    ) -> Sequence[Output | Exception]:
        sources = [records for _, records in requests]
        cells = _parse(model, sources)
        whole = self.answer(model, cells, partial(_sent, sources))
        width = len(whole.scored) // max(cells.shape[1], 1)
        return [
            Output(
                rows := whole.rows[start:stop],
                whole.scored[start * width : stop * width],
                self.facts(rows, None),
            )
            for start, stop in pairwise(accumulate(map(len, sources), initial=0))
        ]

    def slices(self, model: Model, records: SentRecords, rows: int) -> Iterator[Output]:
        return self.slices_of(model, _parse(model, [records]), records, rows)

    def slices_of(self, model: Model, cells: Cells, records: SentRecords, rows: int) -> Iterator[Output]:
        facts = None
        for start in range(0, max(len(records), 1), rows):
            span = slice(start, start + rows)
            try:
                output = self.answer(model, cells[:, span], partial(_sent, [records[span]]))
            except InputError as error:
                raise _shifted(error, start) from None
            facts = output.facts = self.facts(output.rows, facts)
            yield output


class LogProbCall(RecordsCall[api.LogProbRequest]):
    """How likely and how unusual each record is."""

    options_type, answer_type, gives_frames = api.LogProbRequest, api.LogProbAnswer, True

    def row_bytes(self, sizes: RowSizes) -> int:
        return sizes.score + sizes.reasons * self.options.explain

    def answer(self, model: Model, cells: Cells, sent: Sent) -> Output:
        model.check_scorable(cells)
        scores, alpha = model.score_cells(cells, self.options.explain, sent), self.options.alpha
        rows = scores.frame(alpha) if self.as_frame else scores.rows(alpha)
        return Output(rows, pack_scored(cells, scores.p_value))


class ConditionalCall(RecordsCall[api.ConditionalRequest]):
    """The distribution of each record's targets, given its other values."""

    options_type, answer_type = api.ConditionalRequest, api.ConditionalAnswer

    @classmethod
    def example(cls, model: Model) -> dict[str, Any]:
        return super().example(model) | {"targets": model.table.names[-1:]}

    def row_bytes(self, sizes: RowSizes) -> int:
        return sizes.distributions(self.options.targets, len(self.options.quantiles))

    def answer(self, model: Model, cells: Cells, sent: Sent) -> Output:
        return Output(model.condition_cells(cells, self.options))

    def facts(self, rows: Any, before: Facts | None) -> Facts:
        sizes = [row["effective_sample_size"] for row in [*rows, before] if row and not row["exact"]]
        return _quality(min(sizes, default=None))


class UnusualCall(Call[api.UnusualRequest]):
    """The most unusual of the records, with their reasons. Records that look alike make one entry."""

    options_type, answer_type, merges = api.UnusualRequest, api.UnusualAnswer, False

    def answer_rows(self, rows: int) -> int:
        return min(rows, self.options.top)

    def row_bytes(self, sizes: RowSizes) -> int:
        return sizes.score + sizes.reasons + sizes.record

    def slices(self, model: Model, records: SentRecords, rows: int) -> Iterator[Output]:
        cells, alpha = _parse(model, [records]), self.options.alpha
        plain, explained = (
            LogProbCall(api.LogProbRequest(records=[], alpha=alpha, explain=explain), as_frame=not explain)
            for explain in (False, True)
        )
        scores = pl.concat(
            output.rows.select("risk", "anomaly") for output in plain.slices_of(model, cells, records, rows)
        )
        risk = scores["risk"].to_numpy()
        riskiest = np.argsort(-risk, kind="stable")[: candidate_count(len(cells))]
        entries = (
            review_queue(model.detector, cells[:, riskiest], risk[riskiest], self.options.top)
            if len(risk)
            else []
        )
        facts = {"rows": len(records), "anomalies": scores["anomaly"].sum()}
        for start in range(0, max(len(entries), 1), rows):
            some = entries[start : start + rows]
            places = [int(riskiest[entry.row]) for entry in some]
            sent = [_record(records, place) for place in places]
            found = msgspec.to_builtins(
                explained.answer(model, cells[:, places], partial(_sent, [sent])).rows,
                enc_hook=np.generic.item,
            )
            as_read = model.table.as_read(cells[:, places], sent)
            results = [
                score | {"row": place, "record": record, "look_alikes": entry.look_alikes}
                for score, place, record, entry in zip(found, places, as_read, some, strict=True)
            ]
            yield Output(results, facts=facts)


class SampleCall(Call[api.SampleRequest]):
    """New records, under conditions and rules."""

    options_type, answer_type, gives_frames = api.SampleRequest, api.SampleAnswer, True
    rows_field = "records"

    def __init__(self, options: api.SampleRequest, as_frame: bool) -> None:
        super().__init__(options, as_frame)
        self.is_cacheable = options.seed is not None

    @classmethod
    def example(cls, model: Model) -> dict[str, Any]:
        return {"n": 5, "seed": 7}

    def count(self, records: SentRecords) -> int:
        return self.options.n

    def row_bytes(self, sizes: RowSizes) -> int:
        return sizes.record

    def batch(
        self, model: Model, requests: Sequence[tuple[Any, SentRecords]]
    ) -> Sequence[Output | Exception]:
        parts = [part for call, _ in requests for part in call.parts()]
        return [
            draws
            if isinstance(draws, InputError)
            else self._output(model, part, draws, draws.effective_sample_size)
            for part, draws in zip(parts, model.draw(self.options, parts), strict=True)
        ]

    def slices(self, model: Model, records: SentRecords, rows: int) -> Iterator[Output]:
        effective = None
        for part in self.parts():
            [draws] = model.draw(self.options, [part])
            if isinstance(draws, InputError):
                raise draws
            if draws.effective_sample_size is not None:
                effective = (effective or 0) + draws.effective_sample_size
            table, drawn = model.table, (draws.cells, draws.origin)
            blocks = (
                table.to_frame(*drawn).iter_slices(rows)
                if self.as_frame
                else table.record_blocks(*drawn, rows)
            )
            for block in blocks:
                yield Output(block, facts={"seed": part.seed, **_quality(effective)})

    def parts(self) -> list[Part]:
        options = self.options
        seed = new_seed() if options.seed is None else options.seed
        return [
            part._replace(first_row=options.first_row + part.first_row) for part in split(options.n, seed)
        ]

    def _output(self, model: Model, part: Part, draws: Draws, effective: float | None) -> Output:
        write = model.table.to_frame if self.as_frame else model.table.to_records
        rows = write(draws.cells, draws.origin)
        return Output(rows, facts={"seed": part.seed, **_quality(effective)})

    def _shared_options(self) -> str:
        return self.options.model_dump_json(include=set(Conditions.model_fields))


CALLS: dict[str, type[Call[Any]]] = {
    "log_prob": LogProbCall,
    "unusual": UnusualCall,
    "conditional": ConditionalCall,
    "sample": SampleCall,
}


def _parse(model: Model, sources: Sequence[SentRecords]) -> Cells:
    """Each source whole, since only that shows its dialect. Together, records cost each request less."""
    if len(sources) == 1 and not isinstance(sources[0], pl.DataFrame):
        return model.table.parse_together(sources[0], [len(sources[0])])
    if len(sources) == 1:
        return model.table.parse(sources[0])
    lists = [source for source in sources if isinstance(source, list)]
    if len(lists) == len(sources):
        return model.table.parse_together([record for source in lists for record in source], map(len, lists))
    return np.hstack([_parse(model, [source]) for source in sources])


def _record(records: SentRecords, row: int) -> api.Record:
    return records.row(row, named=True) if isinstance(records, pl.DataFrame) else records[row]


def _sent(sources: Sequence[SentRecords], row: int, name: str) -> object:
    """A value as the caller wrote it."""
    for source in sources:
        if row < len(source):
            return _record(source, row).get(name)
        row -= len(source)
    raise IndexError(row)


def _shifted(error: InputError, start: int) -> InputError:
    match error.loc:
        case ("records", int(row), *rest):
            return type(error)(error.msg, ("records", start + row, *rest), error.type)
    return error


def _quality(effective_sample_size: float | None) -> Facts:
    if effective_sample_size is None:
        return {"exact": True}
    return {"exact": False, "effective_sample_size": effective_sample_size}
