"""Parquet."""

from collections.abc import Iterable, Iterator
from typing import IO, Any

import polars as pl
import pyarrow.parquet

from densor.tables.io.arrow import to_frame, write_with

_BLOCK_ROWS = 65_536
_BLOCK_CELLS = 1 << 22
_RUN_ROWS = 500_000
_BUFFER_BYTES = 1 << 24
"""Shared among the columns. In a bucket, each refill is a request."""


def open_file(file: Any, **options: Any) -> pyarrow.parquet.ParquetFile:
    # As nanoseconds, the default, Spark's and Impala's INT96 times wrap around outside 1677 to 2262.
    return pyarrow.parquet.ParquetFile(file, coerce_int96_timestamp_unit="us", pre_buffer=False, **options)


def read(file: IO[bytes], groups: range | None = None) -> Iterator[pl.DataFrame]:
    """The first frame has no rows, so the columns cost no more than the footer."""
    outline = open_file(file)
    yield to_frame(outline.schema_arrow.empty_table())
    columns = max(1, outline.metadata.num_columns)
    reader = open_file(file, metadata=outline.metadata, buffer_size=max(1 << 16, _BUFFER_BYTES // columns))
    rows = min(_BLOCK_ROWS, _BLOCK_CELLS // columns + 1)
    chosen = range(reader.num_row_groups) if groups is None else groups
    yield from map(to_frame, reader.iter_batches(rows, list(chosen), use_threads=False))


def runs(file: IO[bytes]) -> Iterator[tuple[range, int]]:
    """Row groups that make a task of a fair size, and their number of rows."""
    metadata = open_file(file).metadata
    start = rows = 0
    for group in range(metadata.num_row_groups):
        if rows >= _RUN_ROWS:
            yield range(start, group), rows
            start, rows = group, 0
        rows += metadata.row_group(group).num_rows
    yield range(start, metadata.num_row_groups), rows


def write(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    write_with(lambda schema: pyarrow.parquet.ParquetWriter(file, schema, compression="zstd"), frames)
