"""The headers of a Parquet file's pages.

The footer's sizes are only claims: a reader allocates what each page's header asks for, and no library
shows those. They are Thrift structs in the compact protocol, with the field numbers of parquet.thrift.
"""

from collections.abc import Iterator
from io import BytesIO
from typing import Any, NamedTuple

import pyarrow.parquet

_DELTA_BYTE_ARRAY = 7
_DATA_PAGE, _DICTIONARY_PAGE, _DATA_PAGE_V2 = 5, 7, 8
_MOST_FIELDS, _MOST_DEPTH = 16, 3
"""A header's structs have at most 8 fields, and lie three deep."""


class Page(NamedTuple):
    unpacked_bytes: int
    values: int
    shares_prefixes: bool
    """Each value may then repeat all of the one before it, at no cost in bytes."""


def pages(data: bytes, chunk: pyarrow.parquet.ColumnChunkMetaData) -> Iterator[Page]:
    if not chunk.num_values:
        return
    file, start = BytesIO(data), chunk.data_page_offset
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
        start = chunk.dictionary_page_offset
    file.seek(start)
    while file.tell() < start + chunk.total_compressed_size:
        header = _struct(file)
        body = header.get(_DATA_PAGE), header.get(_DICTIONARY_PAGE), header.get(_DATA_PAGE_V2)
        first, dictionary, second = (part if isinstance(part, dict) else {} for part in body)
        unpacked, packed = _size(header.get(2)), _size(header.get(3))
        values = max(_size(part.get(1, 0)) for part in (first, dictionary, second))
        yield Page(max(unpacked, packed), values, _DELTA_BYTE_ARRAY in (first.get(2), second.get(4)))
        file.seek(packed, 1)


def _size(value: Any) -> int:
    if not isinstance(value, int) or not 0 <= value < 1 << 31:
        raise ValueError("a page header is damaged")
    return value


def _struct(file: BytesIO, depth: int = 1) -> dict[int, Any]:
    fields: dict[int, Any] = {}
    number = 0
    for _ in range(_MOST_FIELDS):
        if not (tag := _byte(file)):
            return fields
        number = number + (tag >> 4) if tag >> 4 else _integer(file)
        if number in fields or not 0 < number <= _MOST_FIELDS:
            break
        match tag & 15:
            case 1 | 2:  # True and false, which take no further byte.
                fields[number] = None
            case 5:
                fields[number] = _integer(file)
            case 4 | 6:  # Integers of other widths, which no size has.
                fields[number] = None
                _varint(file)
            case 8:  # Bytes, after their length.
                fields[number] = None
                file.read(_varint(file))
            case 12 if depth < _MOST_DEPTH:
                fields[number] = _struct(file, depth + 1)
            case _:
                break
    raise ValueError("a page header is damaged")


def _integer(file: BytesIO) -> int:
    zigzag = _varint(file)
    return (zigzag >> 1) ^ -(zigzag & 1)


def _varint(file: BytesIO) -> int:
    number = 0
    for shift in range(0, 63, 7):
        number |= ((byte := _byte(file)) & 127) << shift
        if byte < 128:
            return number
    raise ValueError("a page header is damaged")


def _byte(file: BytesIO) -> int:
    if not (byte := file.read(1)):
        raise ValueError("a page header is cut short")
    return byte[0]
