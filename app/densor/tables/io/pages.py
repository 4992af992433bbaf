"""A Parquet file's row groups and pages. The numbers are those of the fields in parquet.thrift.

pyarrow cannot tell us: it shows no page's header, which is what a reader allocates by, and its view of a
column chunk aborts the process if the footer is damaged.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from densor.tables.io.budget import Budget
from densor.tables.io.thrift import I32, I64, LIST, STRUCT, Decoder, Struct

_MAGIC = b"PAR1"
_DELTA_BYTE_ARRAY = 7


class Chunk(NamedTuple):
    """One column of one row group."""

    values: int
    start: int
    packed_bytes: int


class RowGroup(NamedTuple):
    rows: int
    chunks: list[Chunk]


class Page(NamedTuple):
    unpacked_bytes: int
    values: int
    shares_prefixes: bool
    """Each value may then repeat all of the one before it, at no cost in bytes."""


def row_groups(data: bytes, budget: Budget) -> list[RowGroup]:
    if not data.endswith(_MAGIC):
        raise ValueError("it does not end as a Parquet file does")
    footer = Decoder(data, len(data) - 8 - int.from_bytes(data[-8:-4], "little"), budget).struct()
    return [
        RowGroup(_size(group, 3, I64), [_chunk(column.get((3, STRUCT), {})) for column in _structs(group, 1)])
        for group in _structs(footer, 4)
    ]


def pages(data: bytes, chunk: Chunk, budget: Budget) -> Iterator[Page]:
    if not chunk.values:  # Its offsets then mean nothing.
        return
    reader = Decoder(data, chunk.start, budget)
    while reader.file.tell() < chunk.start + chunk.packed_bytes:
        header = reader.struct()
        first, dictionary, second = (header.get((number, STRUCT), {}) for number in (5, 7, 8))
        unpacked, packed = _size(header, 2, I32), _size(header, 3, I32)
        values = max((_size(body, 1, I32) for body in (first, dictionary, second) if body), default=0)
        yield Page(
            max(unpacked, packed), values, _DELTA_BYTE_ARRAY in (first.get((2, I32)), second.get((4, I32)))
        )
        reader.skip(packed)


def _chunk(column: Struct) -> Chunk:
    first_data_page, dictionary_page = _size(column, 9, I64), column.get((11, I64), 0)
    start = dictionary_page if 0 < dictionary_page < first_data_page else first_data_page
    return Chunk(_size(column, 5, I64), start, _size(column, 7, I64))


def _size(struct: Struct, number: int, kind: int) -> int:
    if (size := int(struct.get((number, kind), -1))) < 0:
        raise ValueError("its metadata lacks a size")
    return size


def _structs(struct: Struct, number: int) -> list[Any]:
    items = struct.get((number, LIST))
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError("its metadata lacks a list")
    return items
