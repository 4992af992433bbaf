"""How large an upload is once unpacked, found without unpacking it into memory."""

import gzip
import io
import struct
import zipfile
from collections.abc import Iterator

import polars as pl
import pyarrow as pa
import pyarrow.parquet
from flatbuffers.table import Table

from densor.schemas.errors import TooLargeError
from densor.tables.io.formats import Format

GZIP_MAGIC = b"\x1f\x8b"

_CELL_BYTES = 8


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLargeError(f"the table takes more than {limit:,} bytes once unpacked; send it in parts")


def gunzip(data: bytes, limit: int) -> bytes:
    with gzip.open(io.BytesIO(data)) as file:
        unpacked = file.read(limit + 1)
    check_size(len(unpacked), limit)
    return unpacked


def declared_size(data: bytes, format: Format) -> int:
    """The bytes that reading would allocate, going by the format's own metadata."""
    match format:
        case "parquet":
            return sum(_parquet_sizes(data))
        case "arrow":
            return sum(map(_message_size, pa.ipc.MessageReader.open_stream(data)))
        case "xlsx":
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                return sum(member.file_size for member in archive.infolist())
        case _:
            return len(data)


def frame_size(frame: pl.DataFrame) -> int:
    """The bytes in use once each repeat of a text has its own copy."""
    return sum(map(_column_size, frame))


def _column_size(column: pl.Series) -> int:
    unshared = column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column
    return max(len(column), int(unshared.estimated_size()))


def _parquet_sizes(data: bytes) -> Iterator[int]:
    metadata = pyarrow.parquet.read_metadata(pa.BufferReader(data))
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            yield max(chunk.total_uncompressed_size, _CELL_BYTES * max(chunk.num_values, group.num_rows))


def _message_size(message: pa.Message) -> int:
    """No Arrow library tells a compressed batch's size before inflating it, so this reads the header.

    The numbers are the positions of fields in Arrow's Message.fbs.
    """
    if message.type not in ("record batch", "dictionary"):
        return 0
    metadata = message.metadata.to_pybytes()
    batch = _child(Table(metadata, struct.unpack_from("<I", metadata)[0]), 2)
    if message.type == "dictionary":
        batch = _child(batch, 1)
    cells = sum(length for length, _ in _pairs(batch, 1))
    if not _offset(batch, 3):
        return max(cells, int(message.body.size))
    starts = [start for start, length in _pairs(batch, 2) if length]
    return max(cells, sum(abs(struct.unpack_from("<q", message.body, start)[0]) for start in starts))


def _offset(table: Table, field: int) -> int:
    return int(table.Offset(4 + 2 * field))


def _child(table: Table, field: int) -> Table:
    return Table(table.Bytes, table.Indirect(table.Pos + _offset(table, field)))


def _pairs(table: Table, field: int) -> Iterator[tuple[int, int]]:
    if offset := _offset(table, field):
        start = table.Vector(offset)
        yield from struct.iter_unpack("<qq", table.Bytes[start : start + 16 * table.VectorLen(offset)])
