"""Reads a table that someone else sent, whose every cost is known or capped before it is paid."""

import gzip
import io
from collections.abc import Iterable, Iterator
from dataclasses import replace

import polars as pl
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from densor.schemas.cancellation import checkpoint
from densor.tables.io import arrow, delimited, excel, jsonl, npy, parquet, sheets, sizes
from densor.tables.io.budget import CELL_BYTES, Budget
from densor.tables.io.formats import DELIMITERS, GZIP_MAGIC, Format
from densor.tables.io.pages import RowGroup, pages, row_groups

_STEP_BYTES = 1 << 22


def read(data: bytes, format: Format, budget: Budget) -> Iterator[pl.DataFrame]:
    budget.check(len(data))
    if data.startswith(GZIP_MAGIC):
        data = _gunzip(data, budget)
    match format:
        case "csv" | "tsv":
            yield from delimited.read(io.BytesIO(data), DELIMITERS[format], budget)
        case "jsonl":
            schema = jsonl.survey(io.BytesIO(data), replace(budget))
            yield from _paid(jsonl.read(io.BytesIO(data), schema), budget)
        case "xlsx":
            yield from _paid([excel.read(io.BytesIO(data), budget)], budget)
        case "npy":
            yield from _paid(npy.read(data), budget)
        case "arrow":
            yield from _arrow(data, budget)
        case "parquet":
            yield from _parquet(data, budget)


class _Interruptible(io.BytesIO):
    """A body of millions of empty gzip members takes long to unpack, and gives nothing to count."""

    def read(self, size: int | None = -1, /) -> bytes:
        checkpoint()
        return super().read(size)


def _gunzip(data: bytes, budget: Budget) -> bytes:
    unpacked = io.BytesIO()
    with gzip.open(_Interruptible(data)) as file:
        while unpacked.write(file.read(_STEP_BYTES)):
            budget.check(unpacked.tell())
    return unpacked.getvalue()


def _paid(frames: Iterable[pl.DataFrame], budget: Budget) -> Iterator[pl.DataFrame]:
    """For readers that bound their own steps."""
    for frame in frames:
        for batch in frame.to_arrow(compat_level=pl.CompatLevel.newest()).to_batches():
            _pay(batch, budget)
        yield frame


def _pay(batch: pa.RecordBatch, budget: Budget) -> None:
    budget.spend(sizes.ARRAY_BYTES, batch.num_rows)
    for column in batch.columns:
        budget.spend(sizes.unpacked_size(column))


def _arrow(data: bytes, budget: Budget) -> Iterator[pl.DataFrame]:
    declared = replace(budget)
    for message in pa.ipc.MessageReader.open_stream(data):
        try:
            declared.spend(sizes.ARRAY_BYTES + sizes.message_size(message))
        except TypeError as error:  # How flatbuffers reports an offset out of range.
            raise ValueError("its metadata is damaged") from error
    reader, batches = pa.ipc.open_stream(data), []
    sheets.check_names(reader.schema.names)
    for batch in reader:
        batch.validate(full=True)
        _pay(batch, budget)
        batches.append(batch)
    yield arrow.to_frame(pa.Table.from_batches(batches, reader.schema))


def _parquet(data: bytes, budget: Budget) -> Iterator[pl.DataFrame]:
    groups = row_groups(data, replace(budget))
    plain = parquet.open_file(pa.BufferReader(data), thrift_container_size_limit=4 * sheets.MAX_COLUMNS)
    sheets.check_names(plain.schema_arrow.names)
    prefixed = _check_pages(data, groups, plain, replace(budget))
    # Read as a dictionary, repeated text stays shared until it has been measured.
    shared = [index for index in range(plain.metadata.num_columns) if index not in prefixed]
    file = parquet.open_file(pa.BufferReader(data), metadata=plain.metadata, read_dictionary=shared)
    yield arrow.to_frame(plain.schema_arrow.empty_table())
    for group in range(len(groups)):
        for batch in file.read_row_group(group, use_threads=False).to_batches():
            _pay(batch, budget)
            yield arrow.to_frame(batch.cast(plain.schema_arrow))


def _check_pages(data: bytes, groups: list[RowGroup], file: ParquetFile, budget: Budget) -> set[int]:
    """Pays for decoding every page. Returns the columns whose values share prefixes."""
    row_bytes, prefixed = sum(sizes.fixed_size(field.type) for field in file.schema_arrow), set()
    for number, group in enumerate(groups):
        budget.spend(rows=group.rows)
        budget.check(row_bytes * budget.rows)
        for index, (column, chunk) in enumerate(zip(file.schema, group.chunks, strict=True)):
            cell_bytes, longest, size = max(CELL_BYTES, column.length), 0, 0
            for page in pages(data, chunk, budget):
                size += page.unpacked_bytes
                budget.check(max(budget.bytes + size, cell_bytes * page.values))
                longest = max(longest, page.unpacked_bytes * page.shares_prefixes)
            if longest and column.physical_type == "BYTE_ARRAY":
                prefixed.add(index)
                # A list's values all come in one step.
                is_list = column.max_repetition_level > 0
                size += (
                    longest * chunk.values if is_list else _decoded_size(file, number, index, longest, budget)
                )
            budget.spend(max(size, cell_bytes * chunk.values))
    return prefixed


def _decoded_size(file: ParquetFile, group: int, column: int, longest: int, budget: Budget) -> int:
    """No value is longer than its page, so a few rows at a time are safe to decode."""
    size = 0
    for batch in file.reader.iter_batches(max(1, 4 * _STEP_BYTES // longest), [group], [column], False):
        size += batch.nbytes
        budget.check(budget.bytes + size)
    return size
