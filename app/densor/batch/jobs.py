"""What there is to do: change a table's rows, or draw a sample. A job runs whole, or as independent tasks."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, compress
from typing import ClassVar

import polars as pl

from densor.batch.overlap import one_ahead
from densor.batch.totals import Totals
from densor.history.reading import SourceReader, batch_rows, reading
from densor.model import Model
from densor.queries.sample import Part, split
from densor.schemas.conditions import Conditions
from densor.schemas.errors import InputError
from densor.schemas.layout import Cells
from densor.tables.io.addresses import AnyPath
from densor.tables.io.frames import counting_from
from densor.tables.io.sources import Piece, Source
from densor.tables.table import Table

Batches = Generator[tuple[pl.DataFrame, Totals], None, None]
Task = Callable[[Model], Batches]
Transform = Callable[[Model, pl.DataFrame, Cells, int], tuple[pl.DataFrame, Totals]]
"""Makes a batch's output from the batch, its cells and its first row's place. It must pickle, for Dask."""

_PARTS_PER_TASK = 16
_READER_SECONDS = 0.1
"""A reader that has not stopped by then is waiting for a pipe or a network, and is left behind."""


@dataclass(frozen=True)
class RowJob:
    """Every row of a source, in order, parsed once in the source's dialect and put through one step."""

    source: Source
    step: Transform
    keep: tuple[str, ...] = ()
    """Columns that the model must not see."""
    history: Source | None = None

    @property
    def files(self) -> list[AnyPath]:
        return [*self.source.files, *(self.history.files if self.history else ())]

    @contextmanager
    def whole(self, model: Model) -> Iterator[Batches]:
        def batches(reader: SourceReader) -> Batches:
            with self.source.naming_files():
                rows = self.source.batches(batch_rows(model.table), last=True)
                yield from _transformed(self.step, reader, rows, 0, model)

        # On the caller's thread, where a signal ends any wait for input.
        with self._reading(model.table) as reader:
            yield batches(reader)

    @contextmanager
    def tasks(self, table: Table, shared: AnyPath) -> Iterator[list[Task]]:
        pieces = self.source.pieces()
        first_rows = accumulate((piece.rows for piece in pieces[:-1]), initial=0)
        with self._reading(table, shared) as reader:
            placed = zip(pieces, first_rows, strict=True)
            yield [partial(_transformed_piece, self.step, reader, *place) for place in placed]

    def estimate_rows(self) -> int | None:
        return self.source.estimate_rows()

    def _reading(self, table: Table, shared: AnyPath | None = None) -> AbstractContextManager[SourceReader]:
        if absent := [name for name in self.keep if name not in self.source.columns]:
            raise InputError(f"--keep names {absent[0]!r}, which is not a column of {self.source}")
        return reading(table, self.source, self.history, self.keep, shared)


def _transformed_piece(
    step: Transform, reader: SourceReader, piece: Piece, first_row: int, model: Model
) -> Batches:
    return _transformed(step, reader, piece.batches(batch_rows(model.table)), first_row, model)


def _transformed(
    step: Transform, reader: SourceReader, batches: Iterable[pl.DataFrame], first_row: int, model: Model
) -> Batches:
    table, extra = model.table, None
    with one_ahead(batches, _READER_SECONDS) as read:
        for batch in read:
            cells = reader.cells(table, batch, first_row)
            with counting_from(first_row):
                output, totals = step(model, batch, cells, first_row)
            # A table has the same columns in every row.
            extra = table.extra_columns(batch.drop(reader.hidden).columns) if extra is None else extra
            totals.extra.update(extra)
            totals.missing.update(compress(table.asked_for, table.missing(cells[:, :1]).ravel()))
            yield output, totals
            first_row += batch.height


@dataclass(frozen=True)
class SampleJob:
    """`n` drawn records. The seed fixes them, however the work is shared out."""

    n: int
    seed: int
    conditions: Conditions
    files: ClassVar[Sequence[AnyPath]] = ()

    def whole(self, model: Model) -> AbstractContextManager[Batches]:
        return nullcontext(self._draw(split(self.n, self.seed), model))

    def tasks(self, table: Table, shared: AnyPath) -> AbstractContextManager[list[Task]]:
        parts = split(self.n, self.seed)
        starts = range(0, len(parts), _PARTS_PER_TASK)
        return nullcontext([partial(self._draw, parts[start : start + _PARTS_PER_TASK]) for start in starts])

    def estimate_rows(self) -> int:
        return self.n

    def _draw(self, parts: Sequence[Part], model: Model) -> Batches:
        return ((frame, Totals(frame.height)) for frame in model.sample_parts(self.conditions, parts))


Job = RowJob | SampleJob
