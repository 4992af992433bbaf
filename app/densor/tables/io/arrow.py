"""Arrow, and the steps between its tables and ours that Parquet shares."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import IO, Any

import polars as pl
import pyarrow as pa

from densor.tables.io.sheets import check_names

PANDAS_INDEX = r"^__(index_level_\d+|null_dask_index)__$"
"""pandas stores a frame's unnamed index as a column, which was never part of the table."""


def read(file: IO[bytes]) -> Iterator[pl.DataFrame]:
    """An Arrow (Feather) file. The first frame has no rows."""
    reader = pa.ipc.open_file(file)
    yield to_frame(reader.schema.empty_table())
    yield from (to_frame(reader.get_batch(index)) for index in range(reader.num_record_batches))


def to_frame(table: pa.Table | pa.RecordBatch) -> pl.DataFrame:
    check_names(table.schema.names)
    return pl.DataFrame(table).select(pl.exclude(PANDAS_INDEX))


def write(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    write_with(lambda schema: pa.ipc.new_file(file, schema), frames)


def write_with(open_writer: Callable[[pa.Schema], Any], frames: Iterable[pl.DataFrame]) -> None:
    with ExitStack() as stack:
        writer = None
        for frame in frames:
            # Each batch would bring its own dictionary, and an Arrow file may hold only one.
            table = frame.cast({pl.Categorical: pl.String}).to_arrow()
            writer = writer or stack.enter_context(open_writer(table.schema))
            writer.write_table(table)
