"""What all calls share. They are functions from records to rows, and know nothing of threads or HTTP."""

import copy
import hashlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Generic, Self, TypeVar

import msgspec
import numpy as np
import polars as pl

from densor.model import Model, Sent
from densor.schemas import api
from densor.schemas.errors import InputError
from densor.schemas.layout import Cells
from densor.service.runtime.catalog import Served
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
    rows_field: ClassVar[str | None] = "results"
    gives_frames: ClassVar[bool] = False
    needs_events: ClassVar[bool] = False

    is_cacheable = True
    merges = True
    """Whether small requests share a `batch`. If not, each is answered by `slices`."""
    reads_history = False
    remembers = False
    history: SentRecords | None = None
    """Records in place of the remembered ones."""

    def __init__(self, options: Options, as_frame: bool) -> None:
        self.options, self.as_frame = options, as_frame
        shared = f"{type(self).__name__} {as_frame} {self._shared_options()}"
        self.key = hashlib.sha256(shared.encode()).digest()
        """Calls with equal keys can share a batch."""

    @classmethod
    def example(cls, model: Model) -> dict[str, Any]:
        """A request that this model answers."""
        return {"records": [model.card.example]}

    def with_history(self, history: SentRecords) -> Self:
        own = copy.copy(self)
        own.history, own.merges = history, False
        return own

    def uses_store(self, served: Served) -> bool:
        """Then it must stay off the event loop, and its answer may differ from one moment to the next."""
        return served.history is not None and (
            self.remembers or (self.reads_history and self.history is None)
        )

    def cells(self, served: Served, sources: Sequence[SentRecords]) -> Cells:
        cells = parse(served.model, sources)
        if self.remembers:
            served.model.check_scorable(cells)  # A request that is refused must leave nothing behind.
        if served.history or self.remembers or self.history is not None:
            served.required_history().summarise(sources, cells, self.history, self.remembers)
        return cells

    def count(self, records: SentRecords) -> int:
        """The rows to work on."""
        return len(records)

    def answer_rows(self, rows: int) -> int:
        return rows

    def row_bytes(self, sizes: RowSizes) -> int:
        raise NotImplementedError

    def batch(
        self, served: Served, requests: Sequence[tuple[Any, SentRecords]]
    ) -> Sequence[Output | Exception]:
        """An outcome for each of several small requests, given as their calls and records."""
        raise NotImplementedError

    def slices(self, served: Served, records: SentRecords, rows: int) -> Iterator[Output]:
        """One request's answer, at most so many rows at a time. The last slice has the facts."""
        raise NotImplementedError

    def _shared_options(self) -> str:
        return self.options.model_dump_json(exclude={"model"})


class RecordsCall(Call[Options]):
    """A call with a row of answer for each record."""

    reads_history = True

    def answer(self, model: Model, cells: Cells, sent: Sent) -> Output:
        """These rows may come from several requests, or be a slice of one."""
        raise NotImplementedError

    def facts(self, rows: Any, before: Facts | None) -> Facts | None:
        """The facts about a request's answer, from some more of its rows and the facts so far."""
        return None

    def batch(
        self, served: Served, requests: Sequence[tuple[Any, SentRecords]]
    ) -> Sequence[Output | Exception]:
        sources = [records for _, records in requests]
        cells = self.cells(served, sources)
        whole = self.answer(served.model, cells, partial(sent_value, served.model, sources))
        width = len(whole.scored) // max(cells.shape[1], 1)
        return [
            Output(
                rows := whole.rows[start:stop],
                whole.scored[start * width : stop * width],
                self.facts(rows, None),
            )
            for start, stop in pairwise(accumulate(map(len, sources), initial=0))
        ]

    def slices(self, served: Served, records: SentRecords, rows: int) -> Iterator[Output]:
        return self.slices_of(served.model, self.cells(served, [records]), records, rows)

    def slices_of(self, model: Model, cells: Cells, records: SentRecords, rows: int) -> Iterator[Output]:
        facts = None
        for start in range(0, max(len(records), 1), rows):
            span = slice(start, start + rows)
            try:
                output = self.answer(model, cells[:, span], partial(sent_value, model, [records[span]]))
            except InputError as error:
                raise _shifted(error, start) from None
            facts = output.facts = self.facts(output.rows, facts)
            yield output


def parse(model: Model, sources: Sequence[SentRecords]) -> Cells:
    """Each source whole, since only that shows its dialect. Together, records cost each request less."""
    if len(sources) == 1 and not isinstance(sources[0], pl.DataFrame):
        return model.table.parse_together(sources[0], [len(sources[0])])
    if len(sources) == 1:
        return model.table.parse(sources[0])
    lists = [source for source in sources if isinstance(source, list)]
    if len(lists) == len(sources):
        return model.table.parse_together([record for source in lists for record in source], map(len, lists))
    return np.hstack([parse(model, [source]) for source in sources])


def record_at(records: SentRecords, row: int) -> api.Record:
    return records.row(row, named=True) if isinstance(records, pl.DataFrame) else records[row]


def sent_value(model: Model, sources: Sequence[SentRecords], row: int, name: str) -> object:
    """A value as the caller wrote it."""
    for source in sources:
        if row < len(source):
            record = record_at(source, row)
            return next((value for key, value in record.items() if model.table.known_name(key) == name), None)
        row -= len(source)
    raise IndexError(row)


def _shifted(error: InputError, start: int) -> InputError:
    match error.loc:
        case ("records", int(row), *rest):
            return type(error)(error.msg, ("records", start + row, *rest), error.type)
    return error


def quality(effective_sample_size: float | None) -> Facts:
    if effective_sample_size is None:
        return {"exact": True}
    return {"exact": False, "effective_sample_size": effective_sample_size}
