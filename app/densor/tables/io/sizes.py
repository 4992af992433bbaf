"""How large Arrow data is once unpacked, found without unpacking it."""

import struct
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from flatbuffers.table import Table

from densor.schemas.errors import InputError
from densor.tables.io.budget import CELL_BYTES

ARRAY_BYTES = 512
"""What an array costs in bookkeeping, however short it is."""

_TEXT = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_TEXT_VIEWS = (pa.string_view(), pa.binary_view())
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def unpacked_size(array: pa.Array) -> int:
    """The bytes in use once every repeat of a value has its own copy, as it will downstream."""
    kind, size = array.type, 0
    if isinstance(kind, pa.BaseExtensionType):
        return unpacked_size(array.storage)
    if isinstance(kind, pa.DictionaryType) and not _is_nested(kind.value_type):
        repeats = pc.sum(_lengths(array.dictionary).take(array.indices)).as_py() or 0
        size = max(repeats, unpacked_size(array.dictionary))
    elif isinstance(kind, _LISTS):
        size = unpacked_size(array.values)
    elif isinstance(kind, pa.StructType):
        size = sum(unpacked_size(array.field(index)) for index in range(kind.num_fields))
    elif _is_nested(kind):
        raise InputError(f"an upload cannot hold values of type {str(kind)[:100]}; send plain columns")
    elif kind in (*_TEXT, *_TEXT_VIEWS):
        size = pc.sum(_lengths(array)).as_py() or 0
    return ARRAY_BYTES + max(size, len(array) * fixed_size(kind))


def fixed_size(kind: pa.DataType) -> int:
    """What one value takes even if it is null."""
    if isinstance(kind, pa.BaseExtensionType):
        return fixed_size(kind.storage_type)
    if isinstance(kind, pa.DictionaryType):
        return fixed_size(kind.value_type)
    if isinstance(kind, pa.FixedSizeListType):
        return max(CELL_BYTES, int(kind.list_size) * fixed_size(kind.value_type))
    if isinstance(kind, pa.StructType):
        return max(CELL_BYTES, sum(fixed_size(field.type) for field in kind))
    return max(CELL_BYTES, kind.byte_width if isinstance(kind, pa.FixedSizeBinaryType) else 0)


def _is_nested(kind: pa.DataType) -> bool:
    return bool(kind.num_fields) or isinstance(kind, pa.DictionaryType | pa.BaseExtensionType)


def _lengths(array: pa.Array) -> pa.Array:
    if array.type in _TEXT_VIEWS and len(array):
        # A view is four 32-bit words, of which the first is its length.
        words = np.frombuffer(array.buffers()[1], np.uint32, 4 * len(array), 16 * array.offset)
        return pa.array(words[::4], mask=array.is_null().to_numpy(zero_copy_only=False))
    return pc.binary_length(array) if array.type in _TEXT else pa.repeat(0, len(array))


def message_size(message: pa.Message) -> int:
    """No Arrow library tells a compressed batch's size before inflating it, so this reads the header.

    The numbers are the positions of fields in Arrow's Message.fbs.
    """
    if message.type not in ("record batch", "dictionary"):
        return 0
    metadata = message.metadata.to_pybytes()
    batch = _child(Table(metadata, struct.unpack_from("<I", metadata)[0]), 2)
    if message.type == "dictionary":
        batch = _child(batch, 1)
    cells = sum(ARRAY_BYTES + CELL_BYTES * abs(length) for length, _ in _pairs(batch, 1))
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
