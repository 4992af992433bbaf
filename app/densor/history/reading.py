"""Cells for whole tables, with the summaries of history if the model is of events."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from densor.history.files import SpooledSummaries
from densor.history.log import Log, Raw, Recorder
from densor.history.summaries import summaries_of
from densor.schemas.errors import InputError
from densor.schemas.layout import Cells
from densor.tables.io.addresses import AnyPath
from densor.tables.io.frames import as_records, counting_from, to_polars
from densor.tables.io.sources import Source
from densor.tables.table import Table
from densor.tables.text.dialect import Dialect

NO_HISTORY = "this model is not of events, so it has no history; train it with --entity"

_BATCH_CELLS = 1 << 19


def cells_of(table: Table, data: Any, history: Any = None) -> Cells:
    """For data that fits in memory. Its rows are each other's history too."""
    if table.events is None:
        check_has_events(table, history)
        return table.parse(data)
    recorder, raw = Recorder(table), _raw(data)
    log = recorder.record(raw, cells := table.parse(raw))
    past = log if history is None else np.concatenate([earlier_events(recorder, _raw(history)), log])
    cells[len(table.own_columns) :] = summaries_of(recorder, past, log)
    return cells


def earlier_events(recorder: Recorder, history: Raw) -> Log:
    try:
        if isinstance(history, pl.DataFrame):
            return recorder.placed(history, recorder.table.parse(history))
        return recorder.placed(history, recorder.table.parse_together(history, [len(history)]))
    except InputError as error:
        raise InputError(error.msg, ("history", *error.loc[1:]), error.type) from None


def check_has_events(table: Table, history: object) -> None:
    if history is not None and table.events is None:
        raise InputError(NO_HISTORY)


def _raw(data: Any) -> Raw:
    return to_polars(data) if (records := as_records(data)) is None else records


def batch_rows(table: Table) -> int:
    """Fewer rows for a wide table, so that memory stays the same."""
    return min(32_768, max(256, _BATCH_CELLS // len(table.names)))


@dataclass(frozen=True)
class SourceReader:
    """Parses any batch of one source. It travels to Dask's workers, so it must pickle."""

    dialect: Dialect
    hidden: Sequence[str] = ()
    """Columns that the density must not see."""
    summaries: SpooledSummaries | None = None

    @classmethod
    def of(cls, table: Table, source: Source, hidden: Sequence[str] = ()) -> "SourceReader":
        """Without history."""
        with source.naming_files():
            return cls(
                table.dialect(batch.drop(hidden) for batch in source.batches(batch_rows(table))), hidden
            )

    def cells(self, table: Table, batch: pl.DataFrame, first_row: int) -> Cells:
        with counting_from(first_row):
            cells = table.parse(batch.drop(self.hidden), self.dialect)
        if self.summaries:
            cells[len(table.own_columns) :] = self.summaries.read(first_row, batch.height)
        return cells


@contextmanager
def reading(
    table: Table,
    source: Source,
    history: Source | None = None,
    hidden: Sequence[str] = (),
    shared: AnyPath | None = None,
) -> Iterator[SourceReader]:
    """For events it first goes through both sources. Summaries wait in `shared`, or a temporary folder."""
    check_has_events(table, history)
    reader = SourceReader.of(table, source, hidden)
    if table.events is None:
        yield reader
        return
    recorder = Recorder(table)
    with tempfile.TemporaryDirectory(prefix="densor-") as folder:
        earlier = events_in(recorder, history) if history else iter(())
        spooled = SpooledSummaries.write(recorder, earlier, _events(recorder, source, reader), Path(folder))
        with spooled.copied_to(shared) as summaries:
            yield replace(reader, summaries=summaries)


def events_in(recorder: Recorder, history: Source) -> Iterator[Log]:
    return _events(recorder, history, SourceReader.of(recorder.table, history), must_be_placed=True)


def _events(
    recorder: Recorder, source: Source, reader: SourceReader, must_be_placed: bool = False
) -> Iterator[Log]:
    table, first_row = recorder.table, 0
    record = recorder.placed if must_be_placed else recorder.record
    with source.naming_files():
        for batch in source.batches(batch_rows(table)):
            cells = reader.cells(table, batch, first_row)
            with counting_from(first_row):
                log = record(batch, cells)
            yield log
            first_row += batch.height
