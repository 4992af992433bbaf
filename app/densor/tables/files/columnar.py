"""Parquet and Arrow, which carry their own types."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet

from densor.schemas.errors import InputError
from densor.tables.files.sheets import check_distinct

_BLOCK_ROWS = 65_536


def parquet_files(path: Path) -> list[Path]:
    """The file itself, or the parts in a folder, in the order of their names."""
    if not path.is_dir():
        return [path]
    if parts := sorted(path.rglob("*.parquet"), key=lambda part: (len(str(part)), part)):
        return parts
    raise InputError("the folder holds no .parquet files")


def read_parquet(source: Path | bytes) -> Iterator[pl.DataFrame]:
    if isinstance(source, bytes):
        # Polars keeps repeated text shared, so that its true size can be checked before it is copied.
        yield pl.read_parquet(source)
        return
    for path in parquet_files(source):
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
            yield _to_frame(file.schema_arrow.empty_table())
            yield from map(_to_frame, file.iter_batches(_BLOCK_ROWS, use_threads=False))


def read_arrow(source: Path | bytes) -> Iterator[pl.DataFrame]:
    """Bytes are a stream, as HTTP carries it; a path is an Arrow (Feather) file."""
    if isinstance(source, bytes):
        table = pa.ipc.open_stream(source).read_all()
        table.validate(full=True)
        yield _to_frame(table)
        return
    with pa.OSFile(str(source)) as file:
        reader = pa.ipc.open_file(file)
        yield _to_frame(reader.schema.empty_table())
        yield from (_to_frame(reader.get_batch(index)) for index in range(reader.num_record_batches))


def _to_frame(table: pa.Table | pa.RecordBatch) -> pl.DataFrame:
    check_distinct(table.schema.names)
    # pandas stores a frame's unnamed index as a column, which was never part of the table.
    index = [name for name in table.schema.names if name.startswith("__index_level_")]
    return pl.DataFrame(table.drop_columns(index))


def write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    _write(frames, lambda schema: pyarrow.parquet.ParquetWriter(file, schema, compression="zstd"))


def write_arrow(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    _write(frames, lambda schema: pa.ipc.new_file(file, schema))


def _write(frames: Iterable[pl.DataFrame], open_writer: Callable[[pa.Schema], Any]) -> None:
    with ExitStack() as stack:
        writer = None
        for frame in frames:
            table = frame.to_arrow()
            writer = writer or stack.enter_context(open_writer(table.schema))
            writer.write_table(table)
