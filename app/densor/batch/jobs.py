"""What there is to do: change a table's rows, or draw a sample. A job runs whole, or as independent tasks."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, compress
from typing import ClassVar

import polars as pl

from densor.batch.overlap import one_ahead
from densor.batch.totals import Totals
from densor.model import Model
from densor.queries.sample import Part, split
from densor.schemas.conditions import Conditions
from densor.schemas.errors import InputError
from densor.schemas.layout import OMITTED, Cells
from densor.tables.io.addresses import AnyPath
from densor.tables.io.frames import counting_from
from densor.tables.io.sources import Piece, Source
from densor.tables.table import Table
from densor.tables.text.dialect import Dialect

Batches = Generator[tuple[pl.DataFrame, Totals], None, None]
Task = Callable[[Model], Batches]
Transform = Callable[[Model, pl.DataFrame, Cells], tuple[pl.DataFrame, Totals]]
"""Makes a batch's output from the batch and its cells. It travels to Dask's workers, so it must pickle."""

_BATCH_CELLS = 1 << 19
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

    @property
    def files(self) -> list[AnyPath]:
        return self.source.files

    def whole(self, model: Model) -> Batches:
        run = self._pass(model.table)  # On the caller's thread, where a signal ends any wait for input.

        def batches() -> Batches:
            with self.source.naming_files():
                yield from run.over(self.source.batches(_batch_rows(model.table), last=True), 0, model)

        return batches()

    def tasks(self, table: Table) -> list[Task]:
        pieces, run = self.source.pieces(), self._pass(table)
        first_rows = accumulate((piece.rows for piece in pieces[:-1]), initial=0)
        return [partial(run.over_piece, *placed) for placed in zip(pieces, first_rows, strict=True)]

    def estimate_rows(self) -> int | None:
        return self.source.estimate_rows()

    def _pass(self, table: Table) -> "_Pass":
        if absent := [name for name in self.keep if name not in self.source.columns]:
            raise InputError(f"--keep names {absent[0]!r}, which is not a column of {self.source}")
        with self.source.naming_files():
            batches = self.source.batches(_batch_rows(table))
            return _Pass(self.step, self.keep, table.dialect(batch.drop(self.keep) for batch in batches))


@dataclass(frozen=True)
class _Pass:
    step: Transform
    keep: tuple[str, ...]
    dialect: Dialect

    def over_piece(self, piece: Piece, first_row: int, model: Model) -> Batches:
        return self.over(piece.batches(_batch_rows(model.table)), first_row, model)

    def over(self, batches: Iterable[pl.DataFrame], first_row: int, model: Model) -> Batches:
        extra = None
        with one_ahead(batches, _READER_SECONDS) as read:
            for batch in read:
                seen = batch.drop(self.keep)
                extra = model.table.extra_columns(seen.columns) if extra is None else extra
                with counting_from(first_row):
                    cells = model.parse(seen, self.dialect)
                    output, totals = self.step(model, batch, cells)
                totals.extra.update(extra)
                # A table lacks the same columns in every row.
                totals.missing.update(compress(model.table.names, (cells[:, :1] == OMITTED).any(1)))
                yield output, totals
                first_row += batch.height


def _batch_rows(table: Table) -> int:
    """Fewer rows for a wide table, so that memory stays the same."""
    return min(32_768, max(256, _BATCH_CELLS // len(table.names)))


@dataclass(frozen=True)
class SampleJob:
    """`n` drawn records. The seed fixes them, however the work is shared out."""

    n: int
    seed: int
    conditions: Conditions
    files: ClassVar[Sequence[AnyPath]] = ()

    def whole(self, model: Model) -> Batches:
        return self._draw(split(self.n, self.seed), model)

    def tasks(self, table: Table) -> list[Task]:
        parts = split(self.n, self.seed)
        starts = range(0, len(parts), _PARTS_PER_TASK)
        return [partial(self._draw, parts[start : start + _PARTS_PER_TASK]) for start in starts]

    def estimate_rows(self) -> int:
        return self.n

    def _draw(self, parts: Sequence[Part], model: Model) -> Batches:
        return ((frame, Totals(frame.height)) for frame in model.sample_parts(self.conditions, parts))


Job = RowJob | SampleJob
